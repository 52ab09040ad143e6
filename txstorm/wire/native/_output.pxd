cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

@cython.final
cdef class Packed:
    cdef public object value
    cdef public bytes data
    cdef public Py_ssize_t nbytes, unshared
    cdef readonly bint fits_a_cell

@cython.final
cdef class Output:
    cdef readonly Py_ssize_t limit
    cdef public Py_ssize_t items, unshared
    cdef Py_ssize_t _size, _allocated
    cdef Py_ssize_t _capacity  # As much of what is allocated as the limit allows.
    cdef bint _is_plain
    cdef uint8_t *_bytes

    cpdef Packed finish(self, value)
    cpdef bint scalar(self, value) except -1
    cpdef int array(self, Py_ssize_t count) except -1
    cpdef int map(self, Py_ssize_t count) except -1
    cpdef Py_ssize_t begin_extension(self, int code) except -1
    cpdef void end_extension(self, Py_ssize_t start) noexcept
    cdef bint _rarer_scalar(self, value) except -1
    cdef bint _text(self, value) except -1
    cdef inline int _integer(self, int64_t number) except -1
    cdef int _sized(self, uint8_t tag, const char *data, Py_ssize_t size) except -1
    cdef int _header(self, Py_ssize_t count, uint8_t short_tag, uint8_t tag) except -1
    cdef inline int _put(self, uint8_t tag, uint64_t number, int size) except -1
    cdef inline uint8_t *_take(self, Py_ssize_t size) except NULL
    cdef int _grow(self, Py_ssize_t size) except -1

cpdef Output new_output(Py_ssize_t limit)
cpdef Py_ssize_t utf8_size(str text) except -1
cpdef bint is_plain_moment(value) noexcept
cpdef Packed measure_flat(value)
cdef Py_ssize_t moment_size(value) noexcept
cdef uint8_t *write_moment(uint8_t *start, value) noexcept
