# cython: boundscheck=False, wraparound=False
"""The compiled twin of `_segment_codec.py`, which says what each function does.

The compiled queue stores values as the cells that a segment carries. So short texts and numbers
are copied between the two as bytes, and never become objects on the way.
"""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int16_t, int64_t, uint8_t
from libc.string cimport memcpy
from txstorm.topology.streams cimport OutputStream
from txstorm.wire.native._cells cimport (
    ITEM, WIDE_CELL, fetch, is_inline, packed_size, read_cell, store, write_reference
)
from txstorm.worker.channels._tuple_queue cimport (
    Entry, TupleQueue, add_entry, cells_of, count_cells, first_entry, remove_entry
)

from txstorm.wire.native.segments import BROKEN, pack_items, read_roots

cdef enum:
    RECORD_SIZE = 24  # See txstorm.wire.native.segments.RECORD.


def export(TupleQueue queue not None, Py_ssize_t max_tuples, int64_t max_bytes):
    cdef bytearray records = bytearray(), cells = bytearray()
    cdef list items = []
    cdef Py_ssize_t count = 0, used = 0, size, _
    cdef int64_t nbytes = 0, root_bytes = 0
    cdef bytes roots = None, last_roots = None
    cdef Entry *entry
    cdef uint8_t *record
    cdef uint8_t *target
    cdef uint8_t *cell
    while count < max_tuples and queue._size:
        entry = first_entry(queue)
        if entry.has_more_roots:
            roots = queue.next_more_roots()
            roots, last_roots = b"" if roots == last_roots else roots, roots
            root_bytes += len(roots)
        if count and nbytes + entry.nbytes + root_bytes > max_bytes:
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
            if entry.has_more_roots:
                items[len(items) - 1] = roots
        finally:
            remove_entry(queue, entry)
    return (
        PyBytes_FromStringAndSize(records, count * RECORD_SIZE),
        PyBytes_FromStringAndSize(cells, used),
        pack_items(items),
        nbytes,
    )


def load(TupleQueue queue not None, segment, dict sources, int64_t nbytes, packer):
    cdef bytes records = segment.records, cells = segment.cells
    cdef list items = segment.items(packer)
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
    roots = None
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
        if stream is None or not 0 <= count - stream.width <= 1:
            continue
        if count > stream.width:
            roots = read_roots(items[item - 1], roots) if last_cell[0] == ITEM else None
            if roots is None:
                continue
            items[item - 1] = roots
        if is_broken:
            continue
        size = cell - first_cell + (WIDE_CELL - 1) * (item - first_item)
        entry = add_entry(queue, stream, size)
        entry.task, entry.nbytes, entry.has_more_roots = task, nbytes, count > stream.width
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
