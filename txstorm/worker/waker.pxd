cimport cython

@cython.final
cdef class Waker:
    cdef object _wake
    cdef bint _armed

    cpdef arm(self)
    cpdef wake(self)
