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
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from libc.stdint cimport int16_t
from libc.string cimport memcpy
from txstorm.topology.tuples cimport new_tuple
from txstorm.worker._cells cimport (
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

from txstorm.wire.runs import BROKEN, are_edges, pack_items

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030E0000
    #define forget_hash(values) (((PyTupleObject *)(values))->ob_hash = -1)
    #else
    #define forget_hash(values)
    #endif
    """
    void forget_hash(values)  # From Python 3.14, a tuple caches its hash.
    object PyType_GenericAlloc(PyTypeObject *kind, Py_ssize_t items)

cdef enum:
    PAGE_BYTES = 8192
    RECORD_SIZE = 24  # See txstorm.wire.runs.RECORD.


cdef Page *new_page(Py_ssize_t room) except NULL:
    cdef Page *page = <Page *>PyMem_Malloc(sizeof(Page) + room)
    if page == NULL:
        raise MemoryError
    page.next = NULL
    page.read = page.written = <uint8_t *>(page + 1)
    page.end = page.read + room
    return page


@cython.final
@cython.no_gc
cdef class TupleQueue:
    def __cinit__(self):
        self._head = self._tail = new_page(0)

    def __dealloc__(self):
        cdef Entry entry
        cdef Page *page
        while self._size:
            entry = self._peek()
            self._take_entry(entry)
            for _ in range(entry.count):
                read_cell(&self._head.read)
        while self._head != NULL:
            page, self._head = self._head, self._head.next
            PyMem_Free(page)

    cpdef Py_ssize_t size(self) noexcept:
        return self._size

    cpdef append(self, Tuple tup):
        # No Python code runs in here, so the GIL keeps other producers out.
        cdef Py_ssize_t index, width = tup.origin.width, size = 0
        cdef bint has_more_edges = tup.more_edges is not None
        values = tup.values
        if not isinstance(values, (list, tuple)) or width > PySequence_Fast_GET_SIZE(values):
            raise ValueError("the values changed while they were being emitted")
        for index in range(width):
            size += cell_size(<object>PySequence_Fast_GET_ITEM(values, index))
        cdef Entry entry = Entry(
            <PyObject *>tup.origin, tup.root, tup.edge, tup.weight, tup.task, width + has_more_edges
        )
        cdef uint8_t *cell = self._begin(entry, size + WIDE_CELL * has_more_edges)
        for index in range(width):
            cell = write_cell(cell, <object>PySequence_Fast_GET_ITEM(values, index))
        if has_more_edges:
            write_reference(cell, tup.more_edges)

    cdef inline uint8_t *_begin(self, Entry entry, Py_ssize_t size) except NULL:
        """Add `entry`, and return where to write the `size` bytes of its cells."""
        size += sizeof(Entry)
        if self._tail.end - self._tail.written < size:
            self._tail.next = new_page(max(size, <Py_ssize_t>PAGE_BYTES))
            self._tail = self._tail.next
        cdef uint8_t *start = self._tail.written
        Py_INCREF(<object>entry.stream)
        memcpy(start, &entry, sizeof(Entry))
        self._tail.written += size
        self._size += 1
        return start + sizeof(Entry)

    cdef inline Entry _peek(self) noexcept:
        cdef Page *spent
        cdef Entry entry
        while self._head.read == self._head.written:
            spent, self._head = self._head, self._head.next
            PyMem_Free(spent)
        memcpy(&entry, self._head.read, sizeof(Entry))
        return entry

    cdef inline OutputStream _take_entry(self, Entry entry):
        """The caller goes on to take its cells."""
        cdef OutputStream stream = <OutputStream>entry.stream
        Py_DECREF(stream)
        self._head.read += sizeof(Entry)
        self._size -= 1
        return stream

    cpdef Tuple pop(self):
        if self._size == 0:
            raise IndexError("the queue is empty")
        cdef Entry entry = self._peek()
        values = self._blank_values(<OutputStream>entry.stream)
        cdef Tuple tup = new_tuple(<OutputStream>entry.stream, entry.task, values, entry.weight)
        cdef Py_ssize_t index, width = self._take_entry(entry).width
        for index in range(width):
            value = read_cell(&self._head.read)
            former = PyTuple_GET_ITEM(values, index)
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, index, value)
            Py_XDECREF(former)
        tup.root = entry.root
        tup.edge = entry.edge
        if entry.count > width:
            tup.more_edges = read_cell(&self._head.read)
        self._last_values = values if self._size else None
        return tup

    cdef inline object _blank_values(self, OutputStream stream):
        if stream.width == 0:
            return ()
        # As `zip` does with its tuples, this fills the last one again if nobody has kept it.
        if type(self._last_values) is stream.values_type:
            if (<PyObject *>self._last_values).ob_refcnt == 1:
                forget_hash(self._last_values)
                return self._last_values
        return PyType_GenericAlloc(<PyTypeObject *>stream.values_type, stream.width)

    def export(self, Py_ssize_t max_tuples, int64_t max_weight):
        cdef bytearray records = bytearray(), cells = bytearray()
        cdef list items = []
        cdef Py_ssize_t count = 0, used = 0, size, _
        cdef int64_t weight = 0
        cdef Entry entry
        cdef uint8_t *record
        cdef uint8_t *cell
        while count < max_tuples and self._size:
            entry = self._peek()
            if count and weight + entry.weight > max_weight:
                break
            record = room_at(records, count * RECORD_SIZE, RECORD_SIZE)
            store(record, 2, entry.task)
            store(record + 2, 2, self._take_entry(entry).number)
            store(record + 4, 4, entry.count)
            store(record + 8, 8, entry.root)
            store(record + 16, 8, entry.edge)
            for _ in range(entry.count):
                cell = self._head.read
                size = packed_size(cell)
                memcpy(room_at(cells, used, size), cell, size)
                used += size
                if cell[0] == ITEM:
                    items.append(read_cell(&self._head.read))
                else:
                    self._head.read += size
            weight += entry.weight
            count += 1
        return (
            PyBytes_FromStringAndSize(records, count * RECORD_SIZE),
            PyBytes_FromStringAndSize(cells, used),
            pack_items(items),
            weight,
        )

    def load(self, run, dict sources, int64_t weight):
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
        cdef Entry entry
        cdef bint is_broken
        for index in range(len(records) // RECORD_SIZE):
            record = <const uint8_t *>PyBytes_AS_STRING(records) + index * RECORD_SIZE
            entry.task = <int16_t>fetch(record, 2)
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
                stream = sources.get(entry.task, {}).get(fetch(record + 2, 2))
            if stream is None or is_broken or not 0 <= count - stream.width <= 1:
                continue
            if count > stream.width and not (last_cell[0] == ITEM and are_edges(items[item - 1])):
                continue
            entry.stream, entry.weight, entry.count = <PyObject *>stream, weight, count
            entry.root, entry.edge = fetch(record + 8, 8), fetch(record + 16, 8)
            target = self._begin(entry, cell - first_cell + (WIDE_CELL - 1) * (item - first_item))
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
