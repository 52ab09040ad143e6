cimport cython
from txstorm.worker._ids cimport random_id, thread_id
from txstorm.topology.tuples cimport Tuple, new_tuple
from txstorm.worker.waker cimport Waker
from txstorm.worker.acking.ack_route cimport AckRoute
from txstorm.worker.acking.pending cimport Pending, PendingTuples
from txstorm.worker.routing.route cimport Route
from txstorm.worker.monitoring.stream_stats cimport StreamStats
from txstorm.worker.tasks.task cimport Task
from txstorm.worker.value_rules cimport ValueRules

cdef class SpoutTask(Task):
    cdef readonly bint finished
    cdef public bint finished_dry
    cdef readonly long long emits
    cdef readonly PendingTuples tracked
    cdef public long long emits_before_call
    cdef readonly object failures, grace, given_up
    cdef public object before_emit, on_ack, on_fail
    cdef AckRoute _init_route, _self_ack_route
    cdef set _local_ackers
    cdef Waker _executor_waker
    cdef bint _reliable
    cdef ValueRules _rules
    cdef readonly list overfilled
    cdef list _replays
    cdef long long _last_root, _replayed, _dismissed

    cdef inline list _emit_in_turn(self, tup, tup_id, stream, direct_task)

    @cython.locals(route=Route, tree=Tuple, entry=Pending, nbytes=Py_ssize_t)
    cdef list _emit(self, tup, tup_id, stream, direct_task, Pending earlier)

    cdef inline list _overfill(self)

    @cython.locals(root=cython.longlong, route=AckRoute)
    cdef long long _choose_root(self) except -1

    cdef inline long long _next_root(self) noexcept
    cdef _track(self, Tuple tree, Pending entry, Pending earlier)
    cpdef bint wants_input(self) except -1
    cpdef bint is_backed_up(self) except -1

    @cython.locals(entry=Pending, root=object)
    cpdef execute(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cdef _ack(self, Pending entry)

    cpdef fail(self, Pending entry)

    @cython.locals(entry=Pending)
    cpdef back_off(self, tup_id, max_fails, seconds)

    cpdef double next_replay_at(self)

    @cython.locals(entry=Pending)
    cpdef send_next_replay(self)
