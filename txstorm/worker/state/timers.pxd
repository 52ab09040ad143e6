cimport cython

@cython.final
cdef class TimerQueue:
    cdef readonly object next_at
    cdef readonly Py_ssize_t size
    cdef object _order, _due_at
    cdef list _times, _due
    cdef dict _keys

    @cython.locals(keys=list)
    cpdef add(self, key, at)
