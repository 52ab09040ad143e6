cimport cython
from txstorm.worker.acking._xor cimport random_id, thread_id
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.waker cimport Waker
from txstorm.worker.acking.ack_route cimport AckRoute
from txstorm.worker.routing.route cimport Route
from txstorm.worker.monitoring.stream_stats cimport StreamStats
from txstorm.worker.tasks.task cimport Task
from txstorm.worker.value_rules cimport ValueRules

@cython.final
cdef class Pending:
    cdef readonly object tup_id, values
    cdef public object key
    cdef readonly long replays
    cdef readonly Py_ssize_t nbytes
    cdef readonly Route route
    cdef object direct_task, sampled_at
    cdef long losses

cdef class SpoutTask(Task):
    cdef readonly bint finished
    cdef public bint finished_dry
    cdef readonly long long emits, pending, pending_bytes, max_bytes, timed_out
    cdef public long long limit, emits_before_call
    cdef readonly object expired, failures, given_up
    cdef public object before_emit, on_ack, on_fail
    cdef AckRoute _init_route, _self_ack_route
    cdef set _local_ackers
    cdef Waker _executor_waker
    cdef bint _reliable
    cdef ValueRules _rules
    cdef dict _young, _old, _suspects
    cdef readonly list overfilled
    cdef list _replays
    cdef long long _replayed, _dismissed

    @cython.locals(
        route=Route, child=Tuple, entry=Pending, nbytes=Py_ssize_t, at_once=cython.bint,
        root=cython.longlong, edge=cython.longlong, edges=cython.longlong,
    )
    cdef list _emit(self, tup, tup_id, stream, direct_task, Pending earlier)

    @cython.locals(root=cython.longlong)
    cdef long long _draw_root(self) except -1

    cdef _track(self, root, long long edges, Pending entry, Pending earlier)
    cdef inline _count_in(self, Pending entry)
    cdef inline _count_out(self, Pending entry)
    cpdef bint is_full(self) noexcept
    cpdef bint is_backed_up(self) except -1

    @cython.locals(entry=Pending, root=object)
    cpdef execute(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cdef _ack(self, Pending entry)

    cpdef fail(self, Pending entry)

    @cython.locals(entry=Pending)
    cpdef expire_suspects(self, bint were_lost)

    @cython.locals(entry=Pending)
    cpdef back_off(self, tup_id, max_fails, seconds)

    cpdef double next_replay_at(self)

    @cython.locals(entry=Pending)
    cpdef send_next_replay(self)
