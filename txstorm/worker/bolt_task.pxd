cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.wire.values cimport copy_values
from txstorm.worker.ack_buffer cimport AckBuffer
from txstorm.worker.routing cimport Route
from txstorm.worker.task cimport Task

cdef object _new_values

@cython.final
cdef class BoltTask(Task):
    cdef readonly AckBuffer acks
    cdef readonly long long executed
    cdef Route _fail_route
    cdef Tuple _current

    @cython.locals(sampled=cython.bint, started=cython.double)
    cpdef execute(self, Tuple tup)

    @cython.locals(route=Route, parents=list, parent=Tuple, child=Tuple, weight=Py_ssize_t)
    cpdef emit(self, tup, stream=*, anchors=*, direct_task=*, need_task_ids=*)

    cdef list _choose_anchors(self, anchors)

    @cython.locals(trees=Py_ssize_t, parent=Tuple)
    cdef Py_ssize_t _count_trees(self, list parents) except -1

    @cython.locals(edge=cython.longlong)
    cdef _anchor(self, Tuple child, Tuple parent)

    cpdef tick(self, Tuple tup)
    cpdef ack(self, Tuple tup)
    cpdef fail(self, Tuple tup)
