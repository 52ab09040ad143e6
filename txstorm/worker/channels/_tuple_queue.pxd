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
    uint32_t size  # Of the entry and its cells.
    int16_t task
    uint8_t has_more_edges  # If so, a cell for them follows the values' cells.

cdef inline uint8_t *cells_of(Entry *entry) noexcept:
    return <uint8_t *>(entry + 1)

cdef inline Py_ssize_t count_cells(Entry *entry) noexcept:
    return (<OutputStream>entry.stream).width + entry.has_more_edges

@cython.final
cdef class TupleQueue:
    cdef Page *_head
    cdef Page *_tail
    cdef Py_ssize_t _size
    cdef object _last_values

    cpdef Py_ssize_t size(self) noexcept
    cpdef append(self, Tuple tup)
    cpdef Tuple pop(self)
    cdef inline Entry *add_entry(self, OutputStream stream, Py_ssize_t cell_bytes) except NULL
    cdef inline Entry *first_entry(self) noexcept
    cdef inline void remove_entry(self, Entry *entry) noexcept
    cdef inline object _blank_values(self, OutputStream stream)
