cimport cython
from txstorm.worker.executors.executor cimport Executor
from txstorm.worker.channels.channel cimport Channel

cdef class BoltExecutor(Executor):
    cdef public bint draining, flushing, input_ended
    cdef readonly object outliving
    cdef list _retries
    cdef dict _counted_late
    cdef object _cycle, _settled
    cdef bint _unflushed, _ended
    cdef double _settled_at, _next_tick, _resume_at, _flush_at, _flush_delay

    cpdef double step(self)

    @cython.locals(channel=Channel, worked=cython.bint)
    cdef bint _receive(self) except -1
