cimport cython

cdef Py_ssize_t _HEADER, _SHORT_TEXT

@cython.locals(nbytes=Py_ssize_t, bits=Py_ssize_t)
cpdef Py_ssize_t size_of(value, Py_ssize_t budget, int depth) except -1

@cython.locals(nbytes=Py_ssize_t)
cdef Py_ssize_t _size_of_items(items, Py_ssize_t budget, int depth) except -1

cpdef bint has_containers(list values) except -1
cpdef list copy_values(values)
cdef _copy(value)
