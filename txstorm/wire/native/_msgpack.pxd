"""What the compiled writer, reader and cells share. It is all inline, so there is no module."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memmove

cdef extern from "Python.h":
    r"""
    #define UTC_STATE "\x92\x00\xa3UTC"
    """
    const char *UTC_STATE  # `[0, "UTC"]`, packed.
    bint PyUnicode_IS_COMPACT_ASCII(text)
    Py_ssize_t PyUnicode_GET_LENGTH(text)
    uint8_t *PyUnicode_1BYTE_DATA(text)
    object PyUnicode_New(Py_ssize_t length, Py_UCS4 highest)

cdef enum:
    UTC_STATE_SIZE = 6
    # The codes of the extensions that a plain value may hold. `packing.py` has them all.
    TUPLE = 1
    DATETIME = 3
    DATE = 7

cdef union Bits:
    double real
    uint64_t whole


cdef inline bint is_ascii(const uint8_t *text, Py_ssize_t size) noexcept:
    cdef uint64_t seen = 0, word
    while size >= 8:
        size -= 8
        memcpy(&word, text + size, 8)
        seen |= word
    while size:
        size -= 1
        seen |= text[size]
    return seen & 0x8080808080808080ULL == 0


cdef inline object new_ascii(const uint8_t *text, Py_ssize_t size):
    value = PyUnicode_New(size, 127)
    memmove(PyUnicode_1BYTE_DATA(value), text, size)  # Not `memcpy`: see `write_cell`.
    return value
