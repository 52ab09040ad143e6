cimport cython
from txstorm.worker._ids cimport thread_id
from txstorm.worker.acking.pending cimport Expiry, PendingTuples
from txstorm.worker.executors.executor cimport Executor
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.tasks.spout cimport SpoutTask

cdef class LongCall

cdef class SpoutExecutor(Executor):
    cdef public bint wanted, active, pausing
    cdef readonly bint paused, is_source
    cdef bint _holds_acks
    cdef readonly Expiry expiry
    cdef readonly bint exhausted
    cdef readonly SpoutTask calling
    cdef LongCall _long_call
    cdef dict _limits
    cdef object _feed
    cdef double _pause, _emitted_at

    @cython.locals(task=SpoutTask, delay=cython.double, finished=cython.bint)
    cpdef double step(self)

    @cython.locals(task=SpoutTask, soonest=cython.double)
    cpdef double next_deadline(self)

    @cython.locals(channel=Channel, task=SpoutTask, waiting=cython.bint)
    cdef bint _settle(self) except -1

    cdef _update_limits(self)

    @cython.locals(done=Py_ssize_t, began=cython.double)
    cdef bint _replay(self, SpoutTask task) except -1

    cpdef _tell(self, SpoutTask task, str method, entry)
    cdef _tell_now(self, SpoutTask task, str method, entry)

    @cython.locals(done=Py_ssize_t, began=cython.double, emits=cython.longlong, dry=cython.bint)
    cpdef double _feed_directly(self, SpoutTask task)

    @cython.locals(now=cython.double, longest=cython.double)
    cpdef double next_pause(self, bint emitted)

cdef class LongCall:
    cdef SpoutExecutor _executor
    cdef SpoutTask waiting_task
    cdef bint is_parked
    cdef object deferred
    cdef unsigned long thread
    cdef long long _deferred_bytes, _emits_past_limit
    cdef double _next_settle, _park_at

    cdef begin_turn(self, double now)

    @cython.locals(executor=SpoutExecutor, in_next_tuple=cython.bint, must_wait=cython.bint)
    cpdef make_way(self, SpoutTask task)

    @cython.locals(executor=SpoutExecutor)
    cdef inline bint _is_time_to_settle(self, SpoutTask task) except -1

    @cython.locals(executor=SpoutExecutor, tracked=PendingTuples)
    cdef _wait(self, SpoutTask task)

    cdef defer(self, SpoutTask task, str method, entry)
