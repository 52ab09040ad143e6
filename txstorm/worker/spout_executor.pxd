cimport cython
from txstorm.worker.executor cimport Executor
from txstorm.worker.lanes cimport Lane
from txstorm.worker.spout_task cimport SpoutTask

cdef class SpoutExecutor(Executor):
    cdef public bint wanted, active
    cdef readonly bint exhausted
    cdef readonly double next_expiry
    cdef object _max_pending
    cdef dict _windows
    cdef double _pause, _emitted_at

    @cython.locals(lane=Lane, task=SpoutTask, delay=cython.double, finished=cython.bint)
    cpdef double step(self)

    cpdef bint has_finished(self, SpoutTask task) except -1
    cpdef long long max_pending(self, SpoutTask task) except -1
    cpdef update_window(self, SpoutTask task)

    @cython.locals(emits=cython.longlong, pause=cython.double)
    cpdef double feed(self, SpoutTask task, long long max_pending)

    @cython.locals(now=cython.double, longest=cython.double)
    cpdef double next_pause(self, bint emitted)

    @cython.locals(max_pending=cython.longlong, delay=cython.double)
    cdef double _run(self, SpoutTask task)
