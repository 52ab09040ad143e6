cimport cython
from txstorm.worker._acking cimport XorLog, random_id, thread_id
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.ack_route cimport AckRoute
from txstorm.worker.routing cimport Route
from txstorm.worker.tally cimport Tally
from txstorm.worker.task cimport Task

cdef Tuple _checked(tup)

cdef class BoltTask(Task):
    cdef XorLog _acks
    cdef bint _acks_interleave
    cdef readonly long long executed, held_untracked
    cdef long long _executed_at_tick
    cdef AckRoute _ack_route, _fail_route
    cdef Tuple _input
    cdef Tally _sole_tally
    cdef object _process
    cdef public bint auto_ack
    cdef readonly bint auto_anchor

    cpdef execute(self, Tuple tup)

    @cython.locals(tally=Tally)
    cpdef begin(self, Tuple tup)

    cpdef end(self, Tuple tup)
    cdef inline Tally _tally_of(self, Tuple tup)

    @cython.locals(
        route=Route, parents=list, child=Tuple, trees=Py_ssize_t, weight=Py_ssize_t
    )
    cdef inline list _emit(self, tup, stream, Tuple parent, anchors, direct_task)

    cdef inline Py_ssize_t _count_trees(self, Tuple parent) except -1

    @cython.locals(edge=cython.longlong)
    cdef inline _anchor(self, Tuple child, Tuple parent)

    cpdef note_tick(self, Tuple tup)

    @cython.locals(tally=Tally)
    cpdef ack(self, Tuple tup)

    @cython.locals(tally=Tally)
    cpdef fail(self, Tuple tup)
