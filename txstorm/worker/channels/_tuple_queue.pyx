# cython: boundscheck=False, wraparound=False
"""The compiled twin of `_tuple_queue.py`, which says what each method does.

A queued tuple is no object here, only an entry and its cells, written in a row on a page. So what
`emit` was given is freed while it is still in the processor's cache, and what `process` is given is
new. Fetching thousands of waiting objects from another core's cache cost more than all else.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from libc.string cimport memcpy
from txstorm.topology.tuples cimport new_tuple
from txstorm.worker.channels._cells cimport (
    ITEM,
    WIDE_CELL,
    cell_size,
    fetch,
    is_inline,
    packed_size,
    read_cell,
    store,
    write_cell,
    write_reference,
)

from txstorm.wire.native.segments import BROKEN, are_edges, pack_items

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030E0000
    #define forget_hash(values) (((PyTupleObject *)(values))->ob_hash = -1)
    #else
    #define forget_hash(values)
    #endif
    """
    void forget_hash(values)  # From Python 3.14 a tuple caches its hash, and 0 counts as one.
    Py_ssize_t Py_REFCNT(PyObject *)
    object PyType_GenericAlloc(PyTypeObject *kind, Py_ssize_t items)

cdef enum:
    PAGE_BYTES = 8192
    RECORD_SIZE = 24  # See txstorm.wire.native.segments.RECORD.


cdef Page *new_page(Py_ssize_t room) except NULL:
    cdef Page *page = <Page *>PyMem_Malloc(sizeof(Page) + room)
    if page == NULL:
        raise MemoryError
    page.next = NULL
    page.read = page.written = <uint8_t *>(page + 1)
    page.end = page.read + room
    return page


cdef inline uint8_t *cells_of(Entry *entry) noexcept:
    return <uint8_t *>(entry + 1)


cdef inline Py_ssize_t count_cells(Entry *entry) noexcept:
    return (<OutputStream>entry.stream).width + entry.has_more_edges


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
            entry = self._first_entry()
            cell = cells_of(entry)
            for _ in range(count_cells(entry)):
                read_cell(&cell)
            self._remove_entry(entry)
        while self._head != NULL:
            page, self._head = self._head, self._head.next
            PyMem_Free(page)

    cpdef Py_ssize_t size(self) noexcept:
        return self._size

    cpdef append(self, Tuple tup):
        # No Python code runs in here, so the GIL keeps other producers out.
        cdef Py_ssize_t index, width = tup.origin.width
        cdef Py_ssize_t size = 0 if tup.more_edges is None else WIDE_CELL
        values = tup.values
        if not isinstance(values, (list, tuple)) or width > PySequence_Fast_GET_SIZE(values):
            raise ValueError("the values changed while they were being emitted")
        cdef PyObject **items = PySequence_Fast_ITEMS(values)
        for index in range(width):
            size += cell_size(<object>items[index])
        cdef Entry *entry = self._add_entry(tup.origin, size)
        entry.root, entry.edge, entry.nbytes, entry.task = tup.root, tup.edge, tup.nbytes, tup.task
        entry.has_more_edges = tup.more_edges is not None
        cdef uint8_t *cell = cells_of(entry)
        for index in range(width):
            cell = write_cell(cell, <object>items[index])
        if entry.has_more_edges:
            write_reference(cell, tup.more_edges)

    cdef inline Entry *_add_entry(self, OutputStream stream, Py_ssize_t cell_bytes) except NULL:
        """The caller fills in the rest."""
        cdef Py_ssize_t size = (sizeof(Entry) + cell_bytes + 7) & ~7  # The next one is aligned.
        if self._tail.end - self._tail.written < size:
            self._tail.next = new_page(max(size, <Py_ssize_t>PAGE_BYTES))
            self._tail = self._tail.next
        cdef Entry *entry = <Entry *>self._tail.written
        Py_INCREF(stream)
        entry.stream, entry.size = <PyObject *>stream, size
        self._tail.written += size
        self._size += 1
        return entry

    cdef inline Entry *_first_entry(self) noexcept:
        cdef Page *spent
        while self._head.read == self._head.written:
            spent, self._head = self._head, self._head.next
            PyMem_Free(spent)
        return <Entry *>self._head.read

    cdef inline void _remove_entry(self, Entry *entry) noexcept:
        """Once its cells are read."""
        self._head.read += entry.size
        self._size -= 1
        Py_XDECREF(entry.stream)

    cpdef Tuple pop(self):
        if self._size == 0:
            raise IndexError("the queue is empty")
        cdef Entry *entry = self._first_entry()
        cdef OutputStream stream = <OutputStream>entry.stream
        cdef uint8_t *cell = cells_of(entry)
        cdef Py_ssize_t index
        values = self._blank_values(stream)
        cdef Tuple tup = new_tuple(stream, entry.task, values, entry.nbytes)
        tup.root, tup.edge = entry.root, entry.edge
        try:
            for index in range(stream.width):
                value = read_cell(&cell)
                former = PyTuple_GET_ITEM(values, index)
                Py_INCREF(value)
                PyTuple_SET_ITEM(values, index, value)
                Py_XDECREF(former)
            if entry.has_more_edges:
                tup.more_edges = read_cell(&cell)
        finally:  # Even out of memory, no reference may be taken twice.
            self._remove_entry(entry)
        self._last_values = values if self._size else None
        return tup

    cdef inline object _blank_values(self, OutputStream stream):
        if stream.width == 0:
            return ()
        # As `zip` does with its tuples, this fills the last one again if nobody has kept it.
        if (
            type(self._last_values) is stream.values_type
            and Py_REFCNT(<PyObject *>self._last_values) == 1
        ):
            values = self._last_values
        else:
            values = PyType_GenericAlloc(<PyTypeObject *>stream.values_type, stream.width)
        forget_hash(values)
        return values

    def export(self, Py_ssize_t max_tuples, int64_t max_bytes):
        cdef bytearray records = bytearray(), cells = bytearray()
        cdef list items = []
        cdef Py_ssize_t count = 0, used = 0, size, _
        cdef int64_t nbytes = 0
        cdef Entry *entry
        cdef uint8_t *record
        cdef uint8_t *target
        cdef uint8_t *cell
        while count < max_tuples and self._size:
            entry = self._first_entry()
            if count and nbytes + entry.nbytes > max_bytes:
                break
            record = room_at(records, count * RECORD_SIZE, RECORD_SIZE)
            store(record, 2, entry.task)
            store(record + 2, 2, (<OutputStream>entry.stream).number)
            store(record + 4, 4, count_cells(entry))
            store(record + 8, 8, entry.root)
            store(record + 16, 8, entry.edge)
            nbytes += entry.nbytes
            count += 1
            target, cell = room_at(cells, used, entry.size), cells_of(entry)
            try:
                for _ in range(count_cells(entry)):
                    size = packed_size(cell)
                    target = <uint8_t *>memcpy(target, cell, size) + size
                    used += size
                    if cell[0] == ITEM:
                        items.append(read_cell(&cell))
                    else:
                        cell += size
            finally:
                self._remove_entry(entry)
        return (
            PyBytes_FromStringAndSize(records, count * RECORD_SIZE),
            PyBytes_FromStringAndSize(cells, used),
            pack_items(items),
            nbytes,
        )

    def load(self, run, dict sources, int64_t nbytes):
        cdef bytes records = run.records, cells = run.cells
        cdef list items = run.items()
        cdef const uint8_t *record
        cdef const uint8_t *first_cell
        cdef const uint8_t *cell = <const uint8_t *>PyBytes_AS_STRING(cells)
        cdef const uint8_t *end = cell + len(cells)
        cdef const uint8_t *last_cell = NULL
        cdef uint8_t *target
        cdef Py_ssize_t index, count, size, first_item, item = 0, loaded = 0, _
        cdef int64_t source = -1  # The task and stream number that `stream` was found for.
        cdef OutputStream stream = None
        cdef Entry *entry
        cdef int16_t task
        cdef bint is_broken
        for index in range(len(records) // RECORD_SIZE):
            record = <const uint8_t *>PyBytes_AS_STRING(records) + index * RECORD_SIZE
            task = <int16_t>fetch(record, 2)
            count = fetch(record + 4, 4)
            first_cell, first_item, is_broken = cell, item, False
            for _ in range(count):
                if cell < end and cell[0] == ITEM and item < len(items):
                    is_broken |= items[item] is BROKEN
                    item += 1
                elif not is_inline(cell, end):
                    return loaded
                last_cell = cell
                cell += packed_size(cell)
            if source != fetch(record, 4):
                source = fetch(record, 4)
                stream = sources.get(task, {}).get(fetch(record + 2, 2))
            if stream is None or is_broken or not 0 <= count - stream.width <= 1:
                continue
            if count > stream.width and not (last_cell[0] == ITEM and are_edges(items[item - 1])):
                continue
            size = cell - first_cell + (WIDE_CELL - 1) * (item - first_item)
            entry = self._add_entry(stream, size)
            entry.task, entry.nbytes, entry.has_more_edges = task, nbytes, count > stream.width
            entry.root, entry.edge = fetch(record + 8, 8), fetch(record + 16, 8)
            target = cells_of(entry)
            while first_cell < cell:
                size = packed_size(first_cell)
                if first_cell[0] == ITEM:
                    target = write_reference(target, items[first_item])
                    first_item += 1
                else:
                    target = <uint8_t *>memcpy(target, first_cell, size) + size
                first_cell += size
            loaded += 1
        return loaded


cdef inline uint8_t *room_at(bytearray buffer, Py_ssize_t offset, Py_ssize_t size) except NULL:
    if offset + size > len(buffer):
        PyByteArray_Resize(buffer, 2 * (offset + size))
    return <uint8_t *>PyByteArray_AS_STRING(buffer) + offset
