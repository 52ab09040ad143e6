cimport cython
from txstorm.topology.tuples cimport Tuple

@cython.final
cdef class Attempt:
    cdef object _task, _token
    cdef list _inputs, _held
    cdef long long _nbytes, _unheld_before
    cdef bint _is_open, _has_failed, _has_leaked

    cpdef hold(self, emit, long long nbytes)
    cdef _send_held(self)

@cython.locals(attempt=Attempt, tup=Tuple)
cpdef Attempt find_attempt(task, list anchors)
