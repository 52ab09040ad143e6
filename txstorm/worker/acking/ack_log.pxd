cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.acking._xor cimport XorLog, random_id

@cython.final
cdef class AckLog:
    cdef XorLog _acks

    cdef anchor(self, Tuple child, Tuple parent)

    @cython.locals(parent=Tuple, edge=cython.longlong)
    cdef join(self, Tuple joint, list parents)

    cdef equalize(self, Tuple tup, dict more_edges)
    cdef _swap(self, long long root, long long old_edge, long long new_edge)
    cdef ack(self, Tuple tup)
    cpdef dict drain(self)

cpdef Py_ssize_t count_trees(more_roots) except -1
cpdef tuple roots_of(Tuple tup)
