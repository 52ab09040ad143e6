cimport cython

@cython.final
cdef class Attempt:
    cdef object task, _token
    cdef list _held
    cdef long long _weight
    cdef bint _has_sent

    cpdef hold(self, emit, long long weight)
    cpdef release(self)

@cython.locals(attempt=Attempt)
cpdef Attempt current_attempt(task)
