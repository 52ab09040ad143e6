from txstorm.topology.hashing cimport key_hash
from txstorm.wire.values cimport copy_values, has_containers, weigh

cdef class ValueRules:
    cdef readonly bint always_serialize

    cpdef Py_ssize_t weigh(self, value, Py_ssize_t budget) except -1
    cpdef detach(self, list values)
    cpdef long long hash(self, value) except -1
