cimport cython
from txstorm.worker._ids cimport thread_id
from txstorm.worker.acking.ack_log cimport AckLog, count_trees, roots_of
from txstorm.topology.tuples cimport Tuple, new_tuple
from txstorm.worker.acking.ack_route cimport AckRoute
from txstorm.worker.tasks.attempt cimport Attempt, find_attempt, open_attempt
from txstorm.worker.routing.route cimport Route
from txstorm.worker.monitoring.stream_stats cimport StreamStats
from txstorm.worker.tasks.task cimport Task

cdef Tuple _checked(tup)

cdef class BoltTask(Task):
    cdef AckLog _acks
    cdef object _ack_stream
    cdef bint _anchors_by_context, _has_jvms
    cdef readonly long long executed, held_untracked, signs_of_life
    cdef public long long retried, dead_lettered, replayed, unheld_emits
    cdef public double longest_hold
    cdef long long _executed_at_tick
    cdef AckRoute _fail_route, _reset_route
    cdef Tuple _input
    cdef StreamStats _sole_stats
    cdef object _let_go, _process, _throttle
    cdef public bint auto_ack
    cdef readonly bint auto_anchor, calls_process, may_retry

    cpdef execute(self, Tuple tup)

    cpdef begin(self, Tuple tup)

    @cython.locals(tup=Tuple, now=cython.double)
    cdef begin_all(self, list tups)

    @cython.locals(counts=StreamStats)
    cdef inline int _count_in(self, Tuple tup) except -1

    cpdef process(self, Tuple tup)
    cpdef restore(self, Tuple tup)
    cpdef end(self, Tuple tup, Py_ssize_t among)

    @cython.locals(tup=Tuple, now=cython.double)
    cdef end_all(self, list tups)

    cdef inline int _end(self, Tuple tup, Py_ssize_t among, double now) except -1
    cpdef keep(self, Tuple tup)
    cdef inline StreamStats _stats_of(self, Tuple tup)

    cdef _trace_emit(self, Route route, values, list tasks)

    @cython.locals(route=Route)
    cpdef send_held(self, emit)

    @cython.locals(attempt=Attempt)
    cdef inline Tuple _default_parent(self)

    cdef list _emit_anchored(self, rows, stream, list anchors, direct_task)

    @cython.locals(route=Route)
    cdef list _emit_each(self, rows, stream, Tuple parent, direct_task)

    cdef inline Py_ssize_t _count_trees(self, Tuple parent) except -1

    @cython.locals(attempt=Attempt)
    cdef bint _hold(
        self, Route route, packed, Py_ssize_t nbytes, list tasks, Tuple parent
    ) except -1

    cpdef Tuple join(self, list parents)
    cdef inline _check_anchor(self, Tuple parent)
    cpdef note_tick(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cdef inline int _ack(self, Tuple tup, double now) except -1

    cpdef ack(self, Tuple tup)

    cpdef log_ack(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cpdef fail(self, Tuple tup)

    cpdef reset_timeout(self, Tuple tup)
