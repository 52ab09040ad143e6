cimport cython
from txstorm.worker.executors.executor cimport Executor
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.tasks.spout cimport SpoutTask

cdef class SpoutExecutor(Executor):
    cdef public bint wanted, active
    cdef public long long losses, stalls
    cdef readonly bint exhausted
    cdef readonly SpoutTask calling
    cdef SpoutTask _in_emit
    cdef bint _is_parked
    cdef list _limits
    cdef dict _replay_deadlines
    cdef object _deferred, _thread
    cdef long long _deferred_bytes, _emits_past_limit, _losses_seen, _stalls_seen
    cdef double _pause, _emitted_at, _next_timeout, _suspects_due, _pause_at, _next_settle

    @cython.locals(task=SpoutTask, delay=cython.double, finished=cython.bint)
    cpdef double step(self)

    @cython.locals(task=SpoutTask, soonest=cython.double)
    cpdef double next_deadline(self)

    @cython.locals(channel=Channel, task=SpoutTask, waiting=cython.bint)
    cdef bint _settle(self) except -1

    cdef _update_limits(self)

    @cython.locals(task=SpoutTask, now=cython.double)
    cdef _expire(self)

    @cython.locals(done=Py_ssize_t, began=cython.double)
    cdef bint _replay(self, SpoutTask task) except -1

    cpdef _tell(self, SpoutTask task, str method, entry)
    cdef _tell_now(self, SpoutTask task, str method, entry)
    cpdef bint wants_input(self, SpoutTask task) except -1
    cpdef bint has_finished(self, SpoutTask task) except -1

    @cython.locals(emits=cython.longlong, pause=cython.double, dry=cython.bint)
    cpdef double feed(self, SpoutTask task)

    @cython.locals(done=Py_ssize_t, began=cython.double, emits=cython.longlong, dry=cython.bint)
    cdef bint _pump(self, SpoutTask task) except -1

    cpdef _make_way(self, SpoutTask task)

    @cython.locals(now=cython.double, longest=cython.double)
    cpdef double next_pause(self, bint emitted)
