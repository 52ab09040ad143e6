from txstorm.topology.hashing cimport key_hash
from txstorm.wire.native.values cimport copy_values, has_containers, size_of

cdef class ValueRules:
    cdef readonly bint always_serialize

    cpdef Py_ssize_t size_of(self, value, Py_ssize_t budget) except -1
    cpdef detach(self, list values)
    cpdef long long hash(self, value) except -1
