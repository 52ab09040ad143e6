cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple

cdef struct Page:
    Page *next
    uint8_t *read
    uint8_t *written
    uint8_t *end

cdef struct Entry:
    PyObject *stream
    int64_t root, edge, weight
    int task
    int count  # Of the values that follow it, and then of its `more_edges` if it has any.

@cython.final
cdef class TupleQueue:
    cdef Page *_head
    cdef Page *_tail
    cdef Py_ssize_t _size
    cdef object _last_values

    cpdef Py_ssize_t size(self) noexcept
    cpdef append(self, Tuple tup)
    cpdef Tuple pop(self)
    cdef inline uint8_t *_begin(self, Entry entry, Py_ssize_t size) except NULL
    cdef inline Entry _peek(self) noexcept
    cdef inline OutputStream _take_entry(self, Entry entry)
    cdef inline object _blank_values(self, OutputStream stream)
