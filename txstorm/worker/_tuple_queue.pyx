# cython: boundscheck=False, wraparound=False
"""The compiled twin of `_tuple_queue.py`, which says what each method does.

A queued tuple is no object here, only a slot of numbers and its values in an array. Thousands wait
at a time, and fetching each one's objects back into the processor's cache cost more than all else.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from cpython.type cimport PyType_GenericAlloc
from libc.stdint cimport int16_t, uint8_t, uint64_t
from txstorm.topology.tuples cimport new_tuple

from txstorm.wire.runs import are_edges

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030E0000
    #define forget_hash(values) (((PyTupleObject *)(values))->ob_hash = -1)
    #else
    #define forget_hash(values)
    #endif
    """
    void forget_hash(values)  # From Python 3.14, a tuple caches its hash.
    void prefetch "__builtin_prefetch" (const void *address)

cdef enum:
    PAGE_SLOTS = 128
    LOOK_AHEAD = 8
    RECORD_SIZE = 24  # See txstorm.wire.runs.RECORD.


@cython.final
@cython.trashcan(True)
cdef class Page:
    """Slots, and a reference for each to its stream, its values and perhaps its `more_edges`."""

    def __cinit__(self, Py_ssize_t least_objects):
        self.objects_room = max(least_objects, 2 * PAGE_SLOTS)
        self.objects = <PyObject **>PyMem_Malloc(self.objects_room * sizeof(PyObject *))
        if self.objects == NULL:
            raise MemoryError

    def __dealloc__(self):
        while self.objects_read < self.objects_written:
            self.take()
        PyMem_Free(self.objects)

    cdef inline bint fits(self, Py_ssize_t objects) noexcept:
        return self.written < PAGE_SLOTS and self.objects_written + objects <= self.objects_room

    cdef inline void keep(self, item) noexcept:
        Py_INCREF(item)
        self.objects[self.objects_written] = <PyObject *>item
        self.objects_written += 1

    cdef inline take(self):
        # Another thread made the values a while ago, so they are seldom in this core's cache.
        if self.objects_read + LOOK_AHEAD < self.objects_written:
            prefetch(self.objects[self.objects_read + LOOK_AHEAD])
        item = <object>self.objects[self.objects_read]
        Py_DECREF(item)
        self.objects_read += 1
        return item


@cython.final
cdef class TupleQueue:
    def __cinit__(self):
        self._head = self._tail = Page(0)

    cpdef Py_ssize_t size(self) noexcept:
        return self._size

    cpdef append(self, Tuple tup):
        cdef Slot slot = Slot(tup.root, tup.edge, tup.weight, tup.task, tup.more_edges is not None)
        self._write(slot, tup.origin, tup.values, 0, tup.more_edges)

    cdef _write(self, Slot slot, OutputStream stream, items, Py_ssize_t start, more_edges):
        cdef Page page
        cdef Py_ssize_t index, end = start + stream.width
        cdef Py_ssize_t objects = 1 + stream.width + slot.has_more_edges
        if not self._tail.fits(objects):
            page = Page(8 * objects)  # This can run the collector, and so let another thread in.
            self._tail.next = page
            self._tail = page
        # From here no Python code runs, so the GIL keeps other producers out.
        if not isinstance(items, (list, tuple)) or end > PySequence_Fast_GET_SIZE(items):
            raise ValueError("the values changed while they were being emitted")
        page = self._tail
        page.keep(stream)
        for index in range(start, end):
            page.keep(<object>PySequence_Fast_GET_ITEM(items, index))
        if slot.has_more_edges:
            page.keep(more_edges)
        page.slots[page.written] = slot
        page.written += 1
        self._size += 1

    cdef Slot *_next_slot(self) except NULL:
        if self._size == 0:
            raise IndexError("the queue is empty")
        while self._head.read == self._head.written:
            self._head = self._head.next
        return &self._head.slots[self._head.read]

    cpdef Tuple pop(self):
        cdef Slot *slot = self._next_slot()
        cdef OutputStream stream = self._head.take()
        cdef Py_ssize_t index
        values = self._blank_values(stream)
        if stream.width:
            forget_hash(values)
        for index in range(stream.width):
            value = self._head.take()
            former = PyTuple_GET_ITEM(values, index)
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, index, value)
            Py_XDECREF(former)
        cdef Tuple tup = new_tuple(stream, slot.task, values, slot.weight)
        tup.root = slot.root
        tup.edge = slot.edge
        if slot.has_more_edges:
            tup.more_edges = self._head.take()
        self._head.read += 1
        self._size -= 1
        self._last_values = values if self._size else None
        return tup

    cdef _blank_values(self, OutputStream stream):
        if stream.width == 0:
            return ()
        # As `zip` does with its tuples, this fills the last one again if nobody has kept it.
        if type(self._last_values) is stream.values_type:
            if (<PyObject *>self._last_values).ob_refcnt == 1:
                return self._last_values
        return PyType_GenericAlloc(stream.values_type, stream.width)

    def export(self, Py_ssize_t max_tuples, int64_t max_weight):
        cdef Py_ssize_t count = 0, own, _
        cdef Py_ssize_t most = max(0, min(max_tuples, self._size))
        cdef bytes records = PyBytes_FromStringAndSize(NULL, most * RECORD_SIZE)
        cdef uint8_t *record = <uint8_t *>PyBytes_AS_STRING(records)
        cdef list items = []
        cdef int64_t weight = 0
        cdef Slot *slot
        cdef OutputStream stream
        while count < most:
            slot = self._next_slot()
            if count and weight + slot.weight > max_weight:
                break
            stream = self._head.take()
            own = stream.width + slot.has_more_edges
            for _ in range(own):
                items.append(self._head.take())
            store(record, 2, slot.task)
            store(record + 2, 2, stream.number)
            store(record + 4, 4, own)
            store(record + 8, 8, slot.root)
            store(record + 16, 8, slot.edge)
            record += RECORD_SIZE
            weight += slot.weight
            count += 1
            self._head.read += 1
            self._size -= 1
        return records[: count * RECORD_SIZE], items, weight

    def load(self, bytes records not None, list items not None, dict sources, int64_t weight):
        cdef const uint8_t *record
        cdef Py_ssize_t index, start, count, end = 0, loaded = 0
        cdef int64_t source = -1  # The task and stream number that `stream` was found for.
        cdef OutputStream stream = None
        cdef Slot slot
        for index in range(len(records) // RECORD_SIZE):
            record = <const uint8_t *>PyBytes_AS_STRING(records) + index * RECORD_SIZE
            slot = Slot(fetch(record + 8, 8), fetch(record + 16, 8), weight, 0, False)
            slot.task = <int16_t>fetch(record, 2)
            count = fetch(record + 4, 4)
            start, end = end, end + count
            if source != fetch(record, 4):
                source = fetch(record, 4)
                stream = sources.get(slot.task, {}).get(fetch(record + 2, 2))
            if stream is None or end > len(items):
                continue
            if count == stream.width + 1 and are_edges(items[end - 1]):
                slot.has_more_edges = True
            elif count != stream.width:
                continue
            self._write(slot, stream, items, start, items[end - 1] if slot.has_more_edges else None)
            loaded += 1
        return loaded


cdef inline void store(uint8_t *target, int size, uint64_t number) noexcept:
    cdef int index
    for index in range(size):
        target[index] = <uint8_t>(number >> (8 * index))


cdef inline int64_t fetch(const uint8_t *source, int size) noexcept:
    cdef uint64_t number = 0
    cdef int index
    for index in range(size):
        number |= <uint64_t>source[index] << (8 * index)
    return <int64_t>number
