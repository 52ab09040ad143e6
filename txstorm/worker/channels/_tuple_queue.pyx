# cython: boundscheck=False, wraparound=False
"""The compiled twin of `_tuple_queue.py`, which says what each method does.

A queue of objects is slow: the consumer must fetch thousands of them from another core's cache,
which costs more than all the rest of a tuple's path. So this queue holds bytes. Each tuple is an
`Entry` followed by a cell for each value, on a linked list of pages. The objects given to `emit`
are freed while they are still in the cache.

`pop` needs a `Tuple`, a named tuple and an object for each value. As `zip` does, it fills in those
of an earlier tuple again if nobody else refers to them, since nobody can then see them change.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t
from libc.string cimport memmove
from txstorm.topology.tuples cimport new_tuple
from txstorm.wire.native._cells cimport (
    ITEM, LONGEST_TEXT, WIDE_CELL,
    cell_size, fetch, is_short_text, packed_size, read_cell, write_cell, write_reference,
)
from txstorm.wire.native._msgpack cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_New

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030E0000
    #define forget_hash(values) (((PyTupleObject *)(values))->ob_hash = -1)
    #else
    #define forget_hash(values)
    #endif
    #if PY_VERSION_HEX >= 0x030C0000
    #define has_wide_copy(text) 0
    #else
    #define has_wide_copy(text) (((PyASCIIObject *)(text))->wstr != NULL)
    #endif
    #define is_list_or_tuple(values) (PyList_Check(values) || PyTuple_Check(values))
    """
    ctypedef struct PyASCIIObject:
        Py_ssize_t length
        Py_hash_t hash
    bint has_wide_copy(PyObject *text)
    bint is_interned "PyUnicode_CHECK_INTERNED"(PyObject *text)
    bint is_list_or_tuple(PyObject *values)
    void forget_hash(values)  # From Python 3.14 a tuple caches its hash, and 0 counts as one.
    void prefetch "__builtin_prefetch"(const void *address)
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

    cpdef append(
        self, OutputStream stream, int task, row, Py_ssize_t nbytes,
        long long root, long long edge, more_roots
    ):
        # No Python code runs in here, so the GIL keeps other producers out.
        cdef Py_ssize_t index, width = stream.width
        cdef Py_ssize_t size = 0 if more_roots is None else WIDE_CELL
        cdef PyObject *values = <PyObject *>row
        if not is_list_or_tuple(values) or width > count_items(values):
            raise ValueError("the values changed while they were being emitted")
        cdef PyObject **items = items_of(values)
        for index in range(width):
            size += cell_size(<object>items[index])
        cdef Entry *entry = add_entry(self, stream, size)
        entry.root, entry.edge, entry.nbytes, entry.task = root, edge, nbytes, task
        entry.has_more_roots = more_roots is not None
        cdef uint8_t *cell = cells_of(entry)
        for index in range(width):
            cell = write_cell(cell, <object>items[index])
        if entry.has_more_roots:
            write_reference(cell, more_roots)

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
        return pop_first(self, <PyObject *>spent)

    cpdef long long pop_many(
        self, list tups, list spent, Py_ssize_t limit, bint one_root
    ) except -1:
        cdef long long nbytes = 0, root = self.next_root()
        cdef Py_ssize_t left = len(spent)
        cdef Tuple tup
        for _ in range(min(limit, self._size)):
            if one_root and first_entry(self).root != root:
                break
            if left > 8:  # A list's objects outgrow the nearest cache, so send for them early.
                prefetch(PyList_GET_ITEM(spent, left - 9))
                prefetch(&(<Tuple>PyList_GET_ITEM(spent, left - 9))._id)
                prefetch(<PyObject *>(<Tuple>PyList_GET_ITEM(spent, left - 5)).values)
            tup = pop_first(self, PyList_GET_ITEM(spent, left - 1) if left else <PyObject *>None)
            left = max(left - 1, 0)
            tups.append(tup)
            nbytes += tup.nbytes
        del spent[left:]
        return nbytes


cdef inline Tuple pop_first(TupleQueue queue, PyObject *spent):
    cdef Entry *entry = first_entry(queue)
    cdef uint8_t *cell = cells_of(entry)
    cdef Py_ssize_t index
    cdef Tuple tup = blank_tuple(<OutputStream>entry.stream, spent)
    cdef PyObject **items = items_of(<PyObject *>tup.values)
    tup.root, tup.edge, tup.task, tup.nbytes = entry.root, entry.edge, entry.task, entry.nbytes
    try:
        for index in range(tup.origin.width):
            read_over(&cell, items + index)
        if entry.has_more_roots:
            tup.more_roots = read_cell(&cell)
    finally:  # Even out of memory, no reference may be taken twice.
        remove_entry(queue, entry)
    return tup


cdef inline int read_over(uint8_t **cursor, PyObject **item) except -1:
    """Move `cursor` past a cell, and put its value in place of `item`, which may be NULL."""
    cdef uint8_t *cell = cursor[0]
    if 0 < cell[0] <= LONGEST_TEXT:
        cursor[0] += 1 + cell[0]
        return write_text(item, cell + 1, cell[0])
    value = read_cell(cursor)
    if is_short_text(value) and PyUnicode_GET_LENGTH(value):  # A peer need not use a text's cell.
        return write_text(item, PyUnicode_1BYTE_DATA(value), PyUnicode_GET_LENGTH(value))
    replace(item, value)
    return 0


cdef inline int write_text(PyObject **item, const uint8_t *text, Py_ssize_t length) except -1:
    """Every short text that leaves the queue is made here, so each has `room_for` its length."""
    cdef PyASCIIObject *header = <PyASCIIObject *>item[0]
    if not (is_spent_text(item[0]) and room_for(header.length) == room_for(length)):
        replace(item, PyUnicode_New(room_for(length), 127))
        header = <PyASCIIObject *>item[0]
    header.length, header.hash = length, -1
    memmove(header + 1, text, length)
    (<uint8_t *>(header + 1))[length] = 0
    return 0


cdef inline bint is_spent_text(PyObject *item) noexcept:
    return (
        item != NULL
        and Py_REFCNT(item) == 1
        and is_short_text(<object>item)
        and not (is_interned(item) or has_wide_copy(item))
    )


cdef inline Py_ssize_t room_for(Py_ssize_t length) noexcept:
    """Python allocates by sixteens of bytes, so this much room costs no more than `length`."""
    return ((sizeof(PyASCIIObject) + length) | 15) - sizeof(PyASCIIObject)


cdef inline void replace(PyObject **item, value) noexcept:
    cdef PyObject *former = item[0]
    Py_INCREF(value)
    item[0] = <PyObject *>value
    Py_XDECREF(former)


cdef inline Tuple blank_tuple(OutputStream stream, PyObject *spent):
    if (
        <object>spent is None
        or (<Tuple>spent).origin is not stream
        or (<Tuple>spent)._let_go is not None
        or Py_REFCNT(spent) != 1
        or (stream.width and Py_REFCNT(<PyObject *>(<Tuple>spent).values) != 1)
    ):
        if stream.width == 0:
            return new_tuple(stream, 0, (), 0)
        values = PyType_GenericAlloc(<PyTypeObject *>stream.values_type, stream.width)
        forget_hash(values)
        return new_tuple(stream, 0, values, 0)
    cdef Tuple tup = <Tuple>spent
    if stream.width:
        forget_hash(tup.values)
    tup.children = tup._id = tup.settled = 0
    tup.sampled_at = 0
    if tup.more_roots is not None or tup.original is not None:
        tup.more_roots = tup.original = None
    return tup
