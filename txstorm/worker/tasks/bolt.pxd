cimport cython
from txstorm.worker.acking._xor cimport XorLog, random_id, thread_id
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.acking.ack_route cimport AckRoute
from txstorm.worker.tasks.attempt cimport Attempt, find_attempt
from txstorm.worker.routing.route cimport Route
from txstorm.worker.monitoring.stream_stats cimport StreamStats
from txstorm.worker.tasks.task cimport Task

cdef Tuple _checked(tup)

cdef class BoltTask(Task):
    cdef XorLog _acks
    cdef bint _acks_interleave
    cdef readonly long long executed, held_untracked, signs_of_life
    cdef public long long retried, dead_lettered, replayed, unheld_emits
    cdef public double longest_hold
    cdef long long _executed_at_tick
    cdef AckRoute _ack_route, _fail_route, _reset_route
    cdef Tuple _input
    cdef StreamStats _sole_stats
    cdef object _let_go, _process, _throttle
    cdef public bint auto_ack
    cdef readonly bint auto_anchor, may_retry

    cpdef execute(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cpdef begin(self, Tuple tup)

    cpdef process(self, Tuple tup)
    cpdef restore(self, Tuple tup)
    cpdef end(self, Tuple tup)
    cpdef keep(self, Tuple tup)
    cdef inline StreamStats _stats_of(self, Tuple tup)

    cdef inline _note_emit(self, Route route, list values, list tasks)

    @cython.locals(child=Tuple)
    cdef inline Tuple _make_child(
        self, Route route, list values, Py_ssize_t nbytes, Tuple parent, list parents
    )

    @cython.locals(route=Route)
    cpdef send_held(self, emit)

    @cython.locals(route=Route, attempt=Attempt, parents=list, trees=Py_ssize_t, nbytes=Py_ssize_t)
    cdef inline list _emit(self, tup, stream, Tuple parent, anchors, direct_task)

    cdef inline Py_ssize_t _count_trees(self, Tuple parent) except -1

    @cython.locals(edge=cython.longlong)
    cdef inline _anchor(self, Tuple child, Tuple parent)

    cpdef note_tick(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cpdef ack(self, Tuple tup)

    cdef inline _log_ack(self, Tuple tup)

    @cython.locals(counts=StreamStats)
    cpdef fail(self, Tuple tup)

    cpdef reset_timeout(self, Tuple tup)
