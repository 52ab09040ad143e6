cimport cython
from txstorm.worker.executors.executor cimport Executor
from txstorm.worker.channels.channel cimport Channel

@cython.final
cdef class InputGate:
    cdef bint has_ended
    cdef Executor _executor
    cdef object _cycle
    cdef Py_ssize_t _first
    cdef dict _counted_late

    @cython.locals(
        channels=tuple, channel=Channel, worked=cython.bint,
        first=Py_ssize_t, offset=Py_ssize_t, index=Py_ssize_t,
    )
    cdef bint feed(self, operator) except -1

cdef class BoltExecutor(Executor):
    cdef public bint draining, flushing, input_ended
    cdef readonly object outliving
    cdef InputGate _gate
    cdef object _operator, _settled
    cdef bint _unflushed
    cdef double _settled_at, _next_tick, _flush_at, _flush_delay

    @cython.locals(delay=cython.double)
    cpdef double step(self)

    @cython.locals(worked=cython.bint)
    cdef double _take_input(self)
