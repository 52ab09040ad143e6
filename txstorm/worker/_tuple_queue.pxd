cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple

cdef struct Slot:
    int64_t root, edge, weight
    int task
    bint has_more_edges

@cython.final
cdef class Page:
    cdef Slot slots[128]
    cdef int written, read
    cdef PyObject **objects
    cdef Py_ssize_t objects_room, objects_written, objects_read
    cdef Page next

    cdef inline bint fits(self, Py_ssize_t objects) noexcept
    cdef inline void keep(self, item) noexcept
    cdef inline take(self)

@cython.final
cdef class TupleQueue:
    cdef Page _head, _tail
    cdef Py_ssize_t _size
    cdef object _last_values

    cpdef Py_ssize_t size(self) noexcept
    cpdef append(self, Tuple tup)
    cpdef Tuple pop(self)
    cdef _write(self, Slot slot, OutputStream stream, items, Py_ssize_t start, more_edges)
    cdef Slot *_next_slot(self) except NULL
    cdef _blank_values(self, OutputStream stream)
