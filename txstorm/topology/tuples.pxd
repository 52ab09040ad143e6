cimport cython

@cython.final
cdef class OutputStream:
    cdef readonly str component, name
    cdef readonly object number, values_type
    cdef readonly tuple fields
    cdef readonly bint direct

@cython.final
@cython.freelist(64)
cdef class Tuple:
    cdef readonly OutputStream origin
    cdef readonly object task, values
    cdef readonly Py_ssize_t weight
    cdef readonly long long root, edge, children
    cdef readonly dict more_edges
    cdef readonly bint settled
    cdef long long _id

    cpdef join_tree(self, long long root, long long edge)

@cython.locals(tup=Tuple)
cpdef Tuple new_tuple(OutputStream origin, task, values, Py_ssize_t weight)
