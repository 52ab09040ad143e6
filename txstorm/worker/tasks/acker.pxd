cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.acking.ack_route cimport AckRoute
from txstorm.worker.tasks.task cimport Task

cdef object ACK, ACK_INIT, FAIL, RESET_TIMEOUT

# It refers to no object, so the garbage collector does not track it.
@cython.final
cdef class _Tree:
    cdef bint failed
    cdef readonly int spout_task
    cdef readonly double started
    cdef long long failed_edges, value
    cdef readonly long long tick

cdef class Acker(Task):
    cdef public double lost_at, time
    cdef dict _verdict_routes
    cdef readonly dict _trees
    cdef set _untimed_tasks
    cdef long long _ticks

    @cython.locals(tree=_Tree, stream=str, root=object, spout_task=cython.int, route=AckRoute)
    cpdef execute(self, Tuple tup)

    @cython.locals(tree=_Tree)
    cdef _Tree _find(self, root)
