cimport cython
from txstorm.topology.streams cimport OutputStream

@cython.final
cdef class Tuple:
    cdef readonly OutputStream origin
    cdef readonly int task
    cdef readonly object values
    cdef readonly Py_ssize_t nbytes
    cdef readonly long long root, edge, children
    cdef readonly object more_roots
    cdef readonly bint settled
    cdef readonly double sampled_at
    cdef readonly object original
    cdef public object attempt
    cdef long long _id
    cdef object _let_go

    cpdef join_tree(self, long long root, long long edge, more_roots=*)
    cpdef watch(self, let_go)

cpdef Tuple new_tuple(OutputStream origin, int task, values, Py_ssize_t nbytes)
