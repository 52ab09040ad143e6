cimport cython

@cython.final
cdef class TimeField:
    cdef readonly object name, position, unit
    cdef readonly Py_ssize_t form
    cdef object _per_second, _limit, _unmistakable
    cdef long long _scale

    @cython.locals(whole=cython.longlong)
    cpdef long long read(self, value) except *
