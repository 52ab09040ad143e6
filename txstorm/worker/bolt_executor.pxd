cimport cython
from txstorm.worker.executor cimport Executor
from txstorm.worker.lanes cimport Lane

cdef class BoltExecutor(Executor):
    cdef public bint draining, flushing, input_ended
    cdef readonly object outliving
    cdef list _retries
    cdef dict _counted_late
    cdef object _cycle, _settled
    cdef bint _unflushed, _ended
    cdef double _settled_at, _next_tick, _resume_at, _flush_at, _flush_delay

    cpdef double step(self)

    @cython.locals(lane=Lane, worked=cython.bint)
    cdef bint _receive(self) except -1
