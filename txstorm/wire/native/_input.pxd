cimport cython
from libc.stdint cimport uint8_t

@cython.final
cdef class Reader:
    cdef object _restore

    cpdef read(self, data)

cdef bint is_plain(const uint8_t *start, Py_ssize_t size) noexcept
cdef object read_plain(const uint8_t *start, Py_ssize_t size)
