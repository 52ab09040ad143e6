cimport cython
from txstorm.worker._acking cimport random_id, thread_id
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.lanes cimport Doorbell
from txstorm.worker.ack_route cimport AckRoute
from txstorm.worker.routing cimport Route
from txstorm.worker.tally cimport Tally
from txstorm.worker.task cimport Task
from txstorm.worker.value_rules cimport ValueRules

@cython.final
cdef class _Pending:
    cdef object direct_task, sampled_at, tup_id
    cdef long replays
    cdef long long cohort
    cdef Route route
    cdef object values

cdef class SpoutTask(Task):
    cdef readonly bint finished
    cdef readonly long long emits, pending, cohort_pending, cohort_acked
    cdef AckRoute _init_route, _self_ack_route
    cdef set _local_ackers
    cdef Doorbell _executor_bell
    cdef bint _reliable
    cdef ValueRules _rules
    cdef dict _young, _old
    cdef readonly object expired
    cdef public object on_ack, on_fail
    cdef object _unreplayed
    cdef long long _cohort, _timed_out, _lost

    @cython.locals(
        route=Route, child=Tuple, weight=Py_ssize_t,
        root=cython.longlong, edge=cython.longlong, edges=cython.longlong,
    )
    cdef list _emit(self, tup, tup_id, stream, direct_task)

    @cython.locals(root=cython.longlong)
    cdef long long _draw_root(self) except -1

    @cython.locals(earlier=_Pending, entry=_Pending)
    cdef _Pending _remember(self, tup_id, Route route, values, direct_task)

    cdef _track(self, root, long long edges, _Pending entry)

    @cython.locals(entry=_Pending, root=object)
    cpdef execute(self, Tuple tup)

    @cython.locals(entry=_Pending)
    cpdef expire(self)

    @cython.locals(tally=Tally)
    cdef _ack(self, _Pending entry)

    cdef _fail(self, _Pending entry)

    @cython.locals(entry=_Pending)
    cpdef replay(self, tup_id, max_fails)

    @cython.locals(entry=_Pending)
    cdef _give_up(self, tup_id)
