cimport cython
from txstorm.worker.tasks.acker cimport Acker
from txstorm.worker.executors.executor cimport Executor
from txstorm.worker.channels.channel cimport Channel

cdef class AckerExecutor(Executor):
    cdef double _interval, _next_tick

    @cython.locals(now=cython.double, acker=Acker, channel=Channel)
    cpdef double step(self)
