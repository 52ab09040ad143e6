cimport cython
from txstorm.worker.executor cimport Executor
from txstorm.worker.lanes cimport Lane

cdef class BoltExecutor(Executor):
    cdef public bint flushing, input_ended
    cdef object _cycle, _settled
    cdef bint _unflushed, _ended
    cdef double _settled_at, _next_tick

    cpdef double step(self)

    @cython.locals(lane=Lane, worked=cython.bint)
    cdef bint _receive(self) except -1
