cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int16_t, int64_t, uint8_t, uint32_t
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple

cdef extern from "Python.h":
    Py_ssize_t count_items "PySequence_Fast_GET_SIZE"(PyObject *values)
    PyObject **items_of "PySequence_Fast_ITEMS"(PyObject *values)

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
    uint8_t has_more_roots  # If so, a cell for them follows the values' cells.

@cython.final
cdef class TupleQueue:
    cdef Page *_head
    cdef Page *_tail
    cdef Py_ssize_t _size

    cpdef Py_ssize_t size(self) noexcept
    cpdef append(
        self, OutputStream stream, int task, row, Py_ssize_t nbytes,
        long long root, long long edge, more_roots
    )
    cdef long long next_root(self) noexcept
    cdef next_more_roots(self)
    cpdef Tuple pop(self, Tuple spent=*)
    cpdef long long pop_many(
        self, list tups, list spent, Py_ssize_t limit, bint one_root
    ) except -1

# `_segment_codec.pyx` calls these for each tuple too. A method cannot be inlined in another module.

cdef enum:
    PAGE_BYTES = 8192

cdef inline Page *new_page(Py_ssize_t room) except NULL:
    cdef Page *page = <Page *>PyMem_Malloc(sizeof(Page) + room)
    if page == NULL:
        raise MemoryError
    page.next = NULL
    page.read = page.written = <uint8_t *>(page + 1)
    page.end = page.read + room
    return page

cdef inline Entry *add_entry(
    TupleQueue queue, OutputStream stream, Py_ssize_t cell_bytes
) except NULL:
    """Set the stream and the size. The caller fills in the other fields, and the cells."""
    cdef Py_ssize_t size = (sizeof(Entry) + cell_bytes + 7) & ~7  # The next one is aligned.
    if queue._tail.end - queue._tail.written < size:
        queue._tail.next = new_page(max(size, <Py_ssize_t>PAGE_BYTES))
        queue._tail = queue._tail.next
    cdef Entry *entry = <Entry *>queue._tail.written
    Py_INCREF(stream)
    entry.stream, entry.size = <PyObject *>stream, size
    queue._tail.written += size
    queue._size += 1
    return entry

cdef inline Entry *first_entry(TupleQueue queue) noexcept:
    cdef Page *spent
    while queue._head.read == queue._head.written:
        spent, queue._head = queue._head, queue._head.next
        PyMem_Free(spent)
    return <Entry *>queue._head.read

cdef inline void remove_entry(TupleQueue queue, Entry *entry) noexcept:
    """The caller must have read the entry's cells, which releases their references."""
    queue._head.read += entry.size
    queue._size -= 1
    Py_XDECREF(entry.stream)

cdef inline uint8_t *cells_of(Entry *entry) noexcept:
    return <uint8_t *>(entry + 1)

cdef inline Py_ssize_t count_cells(Entry *entry) noexcept:
    return (<OutputStream>entry.stream).width + entry.has_more_roots
