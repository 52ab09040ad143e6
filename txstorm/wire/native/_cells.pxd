"""Reads and writes cells, each of which holds one value. `segments.py` has the format.

A compiled queue stores cells too, with one difference: in memory, a reference to the object
follows an ITEM tag. Every function here is inline, so there is no module to import.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memmove
from txstorm.wire.native._input cimport is_plain, read_plain
from txstorm.wire.native._msgpack cimport (
    Bits, PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_IS_COMPACT_ASCII,
    is_ascii, new_ascii,
)
from txstorm.wire.native._output cimport Packed, is_plain_moment, moment_size, write_moment

cdef extern from "Python.h":
    """
    #if PY_LITTLE_ENDIAN
    #define little_endian(number) (number)
    #else
    #define little_endian(number) __builtin_bswap64(number)
    #endif
    """
    uint64_t little_endian(uint64_t number)

cdef enum:
    LONGEST_TEXT = 251
    PACKED = 252
    INTEGER = 253
    FLOAT = 254
    ITEM = 255
    WIDE_CELL = 9
    PACKED_HEADER = 3


cdef inline bint is_short_text(value) noexcept:
    return (
        type(value) is str
        and PyUnicode_IS_COMPACT_ASCII(value)
        and PyUnicode_GET_LENGTH(value) <= LONGEST_TEXT
    )


cdef inline Py_ssize_t cell_size(value) noexcept:
    if is_short_text(value):
        return 1 + PyUnicode_GET_LENGTH(value)
    if type(value) is int or type(value) is float:
        return WIDE_CELL
    if type(value) is Packed:
        return PACKED_HEADER + PyBytes_GET_SIZE((<Packed>value).data)
    return PACKED_HEADER + moment_size(value) if is_plain_moment(value) else WIDE_CELL


cdef inline uint8_t *write_cell(uint8_t *cell, value) noexcept:
    """Return the end of the cell."""
    cdef int overflow = 0
    cdef Bits bits
    if is_short_text(value):
        cell[0] = <uint8_t>PyUnicode_GET_LENGTH(value)
        # Knowing the size to be small, GCC would inline `memcpy`, as branches that are often wrong.
        memmove(cell + 1, PyUnicode_1BYTE_DATA(value), cell[0])
        return cell + 1 + cell[0]
    if type(value) is int:
        cell[0], bits.whole = INTEGER, PyLong_AsLongLongAndOverflow(value, &overflow)
    elif type(value) is float:
        cell[0], bits.real = FLOAT, value
    elif type(value) is Packed:
        return write_packed(cell, (<Packed>value).data)
    elif is_plain_moment(value):
        return end_packed(cell, write_moment(cell + PACKED_HEADER, value))
    else:
        return write_reference(cell, value)
    if overflow:
        return write_reference(cell, value)
    store(cell + 1, 8, bits.whole)
    return cell + WIDE_CELL


cdef inline uint8_t *write_packed(uint8_t *cell, bytes data) noexcept:
    """Only for a value that `fits_a_cell`."""
    memcpy(cell + PACKED_HEADER, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))
    return end_packed(cell, cell + PACKED_HEADER + PyBytes_GET_SIZE(data))


cdef inline uint8_t *end_packed(uint8_t *cell, uint8_t *end) noexcept:
    cell[0] = PACKED
    store(cell + 1, 2, end - cell - PACKED_HEADER)
    return end


cdef inline uint8_t *write_reference(uint8_t *cell, value) noexcept:
    Py_INCREF(value)
    cell[0] = ITEM
    store(cell + 1, 8, <uintptr_t><PyObject *>value)
    return cell + WIDE_CELL


cdef inline object read_cell(uint8_t **cursor):
    """Move `cursor` past a cell, and take over its reference if it has one."""
    cdef uint8_t *cell = cursor[0]
    cdef Bits bits
    if cell[0] <= LONGEST_TEXT:
        cursor[0] += 1 + cell[0]
        return new_ascii(cell + 1, cell[0])
    if cell[0] == PACKED:
        cursor[0] += packed_size(cell)
        return read_plain(cell + PACKED_HEADER, fetch(cell + 1, 2))
    cursor[0] += WIDE_CELL
    bits.whole = fetch(cell + 1, 8)
    if cell[0] == INTEGER:
        return <int64_t>bits.whole
    if cell[0] == FLOAT:
        return bits.real
    value = <object><PyObject *><uintptr_t>bits.whole
    Py_DECREF(value)
    return value


cdef inline Py_ssize_t packed_size(const uint8_t *cell) noexcept:
    """The cell's size in a segment."""
    if cell[0] <= LONGEST_TEXT:
        return 1 + cell[0]
    if cell[0] == PACKED:
        return PACKED_HEADER + fetch(cell + 1, 2)
    return 1 if cell[0] == ITEM else WIDE_CELL


cdef inline bint is_inline(const uint8_t *cell, const uint8_t *end) noexcept:
    """Whether a peer's bytes start with a complete cell that holds its value, and can be read."""
    if cell == end or cell[0] == ITEM or (cell[0] == PACKED and end - cell < PACKED_HEADER):
        return False
    if packed_size(cell) > end - cell:
        return False
    if cell[0] == PACKED:
        return is_plain(cell + PACKED_HEADER, fetch(cell + 1, 2))
    return cell[0] > LONGEST_TEXT or is_ascii(cell + 1, cell[0])


cdef inline void store(uint8_t *target, int size, uint64_t number) noexcept:
    number = little_endian(number)
    memcpy(target, &number, size)


cdef inline int64_t fetch(const uint8_t *source, int size) noexcept:
    cdef uint64_t number = 0
    memcpy(&number, source, size)
    return <int64_t>little_endian(number)
