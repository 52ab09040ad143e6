from txstorm.wire.native.packing cimport leaf_size
from txstorm.wire.native.values cimport is_scalar

cdef object _missing, _unsaved

cdef class Table:
    cdef public object before_change, on_use
    cdef object _check_key, _checked_key
    cdef dict _values, _touched
    cdef set _deleted
    cdef bint _is_ordered
    cdef Py_ssize_t _unlisted

    cpdef peek(self, key)
    cpdef read(self, key, bint is_use)
    cpdef put_back(self, key, value)
    cpdef take(self, key)
    cdef _announce(self, key)
    cdef _put(self, key, value)
    cdef _check(self, key)
