cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker._ids cimport random_id
from txstorm.worker.acking.ack_route cimport AckRoute

@cython.final
cdef class AckLog:
    cdef AckRoute _route
    cdef long long _root, _value
    cdef object _more_roots, _waiting

    @cython.locals(parent=Tuple, edge=cython.longlong, root=object)
    cdef join(self, Tuple joint, list parents)

    cdef equalize(self, Tuple tup, dict more_edges)
    cdef _swap(self, long long root, long long old_edge, long long new_edge)
    cpdef ack(self, Tuple tup)
    cdef inline _add(self, long long root, more_roots, long long value)
    cpdef flush(self)
    cdef dict _fold_waiting(self)

cpdef Py_ssize_t count_trees(more_roots) except -1
cpdef tuple roots_of(Tuple tup)
