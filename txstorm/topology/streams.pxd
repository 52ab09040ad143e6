cdef class OutputStream:
    cdef readonly str component, name
    cdef readonly int number
    cdef readonly tuple fields
    cdef readonly bint direct
    cdef readonly Py_ssize_t width
    cdef readonly object values_type
    cdef public object declared_by
