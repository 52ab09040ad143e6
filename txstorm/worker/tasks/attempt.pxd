cimport cython
from txstorm.topology.tuples cimport Tuple

cdef object _get_attempt, _set_attempt, _reset_attempt
cdef list _NO_INPUTS

@cython.final
cdef class Attempt:
    cdef readonly dict undo
    cdef object _task, _token
    cdef list _inputs, _held
    cdef tuple _joints
    cdef long long _nbytes, _settled_before, _unheld_before
    cdef bint _may_retry, _is_open, _has_failed, _has_leaked

    cpdef open(self)
    cpdef close(self, error)

    @cython.locals(tup=Tuple)
    cdef _mark_inputs(self, attempt)

    @cython.locals(tup=Tuple)
    cdef Tuple parent(self)

    cpdef hold(self, emit, long long nbytes)
    cdef _send_held(self)

@cython.locals(attempt=Attempt)
cpdef Attempt open_attempt(task)

@cython.locals(attempt=Attempt, tup=Tuple)
cpdef Attempt find_attempt(task, list anchors)
