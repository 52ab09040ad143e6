cimport cython
cimport txstorm.wire.kryo._reading as reading
cimport txstorm.wire.kryo._writing as writing
from libc.stdint cimport int64_t
from txstorm.wire.kryo._dialect cimport Dialect
from txstorm.wire.kryo._input cimport Input, new_input
from txstorm.wire.kryo._output cimport Output, new_output
from txstorm.wire.kryo.tuples cimport KryoTuple, new_kryo_tuple

cdef int64_t _LARGEST_UNSIGNED, _ZSTD_OPENING

@cython.final
cdef class Kryo:
    cdef readonly object storm
    cdef Dialect _dialect
    cdef object _max_decompressed_bytes

    @cython.locals(output=Output)
    cpdef bytes dumps(self, value)

    cpdef loads(self, data)

    @cython.locals(output=Output, more=dict)
    cpdef bytes encode(self, KryoTuple tup)

    @cython.locals(source=Input, tup=KryoTuple, task=int, count=int64_t, _=int64_t, root=int64_t)
    cpdef KryoTuple decode(self, data)
