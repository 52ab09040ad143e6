from txstorm.wire.kryo._dialect cimport Dialect
from txstorm.wire.kryo.tuples cimport KryoTuple

cpdef bytes encode(KryoTuple tup, Dialect dialect)
cpdef KryoTuple decode(data, Dialect dialect)
