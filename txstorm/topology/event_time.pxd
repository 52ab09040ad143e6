cimport cython

@cython.final
cdef class TimeField:
    cdef readonly object name, position, unit, form
    cdef object _per_second, _limit, _unmistakable, _scale

    cpdef read(self, value)
