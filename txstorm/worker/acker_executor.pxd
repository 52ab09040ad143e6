cimport cython
from txstorm.worker.acker cimport Acker
from txstorm.worker.executor cimport Executor
from txstorm.worker.lanes cimport Lane

cdef class AckerExecutor(Executor):
    cdef double _interval, _next_tick

    @cython.locals(now=cython.double, acker=Acker, lane=Lane)
    cpdef double step(self)
