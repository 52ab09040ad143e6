cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int16_t, int64_t, uint8_t, uint32_t
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple

cdef struct Page:
    Page *next
    uint8_t *read
    uint8_t *written
    uint8_t *end

cdef struct Entry:
    PyObject *stream
    int64_t root, edge, nbytes
    uint32_t size  # Its own, with its cells.
    int16_t task
    uint8_t has_more_edges  # Their cell follows those of the values.

@cython.final
cdef class TupleQueue:
    cdef Page *_head
    cdef Page *_tail
    cdef Py_ssize_t _size
    cdef object _last_values

    cpdef Py_ssize_t size(self) noexcept
    cpdef append(self, Tuple tup)
    cpdef Tuple pop(self)
    cdef inline Entry *_add_entry(self, OutputStream stream, Py_ssize_t cell_bytes) except NULL
    cdef inline Entry *_first_entry(self) noexcept
    cdef inline void _remove_entry(self, Entry *entry) noexcept
    cdef inline object _blank_values(self, OutputStream stream)
