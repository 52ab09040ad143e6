# cython: boundscheck=False, wraparound=False
"""The compiled twin of `_tuple_queue.py`, which says what each method does.

A queue of objects is slow: the consumer must fetch thousands of them from another core's cache,
which costs more than all the rest of a tuple's path. So this queue holds bytes. Each tuple is an
`Entry` followed by a cell for each value, on a linked list of pages. The objects given to `emit`
are freed while they are still in the cache, and `pop` makes new objects for `process`.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from libc.stdint cimport uintptr_t
from txstorm.topology.tuples cimport new_tuple
from txstorm.wire.native._cells cimport (
    ITEM, WIDE_CELL, cell_size, fetch, packed_size, read_cell, write_cell, write_reference
)

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030E0000
    #define forget_hash(values) (((PyTupleObject *)(values))->ob_hash = -1)
    #else
    #define forget_hash(values)
    #endif
    #define is_list_or_tuple(values) (PyList_Check(values) || PyTuple_Check(values))
    """
    bint is_list_or_tuple(PyObject *values)
    Py_ssize_t count_items "PySequence_Fast_GET_SIZE"(PyObject *values)
    PyObject **items_of "PySequence_Fast_ITEMS"(PyObject *values)
    void forget_hash(values)  # From Python 3.14 a tuple caches its hash, and 0 counts as one.
    Py_ssize_t Py_REFCNT(PyObject *)
    object PyType_GenericAlloc(PyTypeObject *kind, Py_ssize_t items)


@cython.final
@cython.no_gc
cdef class TupleQueue:
    def __cinit__(self):
        self._head = self._tail = new_page(0)

    def __dealloc__(self):
        cdef Entry *entry
        cdef Page *page
        cdef uint8_t *cell
        while self._size:
            entry = first_entry(self)
            cell = cells_of(entry)
            for _ in range(count_cells(entry)):
                read_cell(&cell)
            remove_entry(self, entry)
        while self._head != NULL:
            page, self._head = self._head, self._head.next
            PyMem_Free(page)

    cpdef Py_ssize_t size(self) noexcept:
        return self._size

    cpdef append(self, Tuple tup):
        # No Python code runs in here, so the GIL keeps other producers out.
        cdef Py_ssize_t index, width = tup.origin.width
        cdef Py_ssize_t size = 0 if tup.more_roots is None else WIDE_CELL
        cdef PyObject *values = <PyObject *>tup.values
        if not is_list_or_tuple(values) or width > count_items(values):
            raise ValueError("the values changed while they were being emitted")
        cdef PyObject **items = items_of(values)
        for index in range(width):
            size += cell_size(<object>items[index])
        cdef Entry *entry = add_entry(self, tup.origin, size)
        entry.root, entry.edge, entry.nbytes, entry.task = tup.root, tup.edge, tup.nbytes, tup.task
        entry.has_more_roots = tup.more_roots is not None
        cdef uint8_t *cell = cells_of(entry)
        for index in range(width):
            cell = write_cell(cell, <object>items[index])
        if entry.has_more_roots:
            write_reference(cell, tup.more_roots)

    cdef long long next_root(self) noexcept:
        return first_entry(self).root if self._size else 0

    cdef next_more_roots(self):
        if not (self._size and first_entry(self).has_more_roots):
            return None
        cdef uint8_t *cell = cells_of(first_entry(self))
        for _ in range((<OutputStream>first_entry(self).stream).width):
            cell += WIDE_CELL if cell[0] == ITEM else packed_size(cell)
        return <object><PyObject *><uintptr_t>fetch(cell + 1, 8)

    cpdef Tuple pop(self, Tuple spent=None):
        if self._size == 0:
            raise IndexError("the queue is empty")
        cdef Entry *entry = first_entry(self)
        cdef uint8_t *cell = cells_of(entry)
        cdef Py_ssize_t index
        cdef Tuple tup = blank_tuple(<OutputStream>entry.stream, spent)
        tup.root, tup.edge, tup.task, tup.nbytes = entry.root, entry.edge, entry.task, entry.nbytes
        try:
            for index in range(tup.origin.width):
                value = read_cell(&cell)
                former = PyTuple_GET_ITEM(tup.values, index)
                Py_INCREF(value)
                PyTuple_SET_ITEM(tup.values, index, value)
                Py_XDECREF(former)
            if entry.has_more_roots:
                tup.more_roots = read_cell(&cell)
        finally:  # Even out of memory, no reference may be taken twice.
            remove_entry(self, entry)
        return tup


cdef inline Tuple blank_tuple(OutputStream stream, Tuple spent):
    """As `zip` does, use the last objects again if nobody has kept them."""
    if (
        spent is None
        or spent.origin is not stream
        or spent._let_go is not None
        or Py_REFCNT(<PyObject *>spent) != 1
        or (stream.width and Py_REFCNT(<PyObject *>spent.values) != 1)
    ):
        if stream.width == 0:
            return new_tuple(stream, 0, (), 0)
        values = PyType_GenericAlloc(<PyTypeObject *>stream.values_type, stream.width)
        forget_hash(values)
        return new_tuple(stream, 0, values, 0)
    if stream.width:
        forget_hash(spent.values)
    spent.children = spent._id = spent.settled = 0
    spent.sampled_at = 0
    spent.more_roots = spent.original = None
    return spent
