"""The twin of `_memory.py` that compiled modules use. It is all inline, so it is no module."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from cpython.unicode cimport (
    PyUnicode_1BYTE_DATA,
    PyUnicode_4BYTE_KIND,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
    PyUnicode_New,
)
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

cdef extern from "Python.h":
    bint PY_LITTLE_ENDIAN
    bint PyUnicode_IS_ASCII(text)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t bits)
    int trailing_zeros "__builtin_ctzll"(uint64_t bits)
    object new_int "PyLong_Type.tp_new"(PyTypeObject *cls, arguments, PyObject *keywords)

cdef union Bits:
    int64_t whole
    double real


cdef inline bytearray new_buffer(int64_t size):
    return PyByteArray_FromStringAndSize(NULL, size)


cdef inline void put_bytes(bytearray buffer, int64_t at, bytes data) noexcept:
    memcpy(PyByteArray_AS_STRING(buffer) + at, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline void put_ascii(bytearray buffer, int64_t at, str text) noexcept:
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(text)
    memcpy(PyByteArray_AS_STRING(buffer) + at, PyUnicode_1BYTE_DATA(text), length)


cdef inline void put_int64(bytearray buffer, int64_t at, int64_t number, bint little_endian) noexcept:
    if little_endian != PY_LITTLE_ENDIAN:
        number = swap_bytes(number)
    memcpy(PyByteArray_AS_STRING(buffer) + at, &number, 8)


cdef inline void put_float64(bytearray buffer, int64_t at, double number, bint little_endian) noexcept:
    cdef Bits bits
    bits.real = number
    put_int64(buffer, at, bits.whole, little_endian)


cdef inline str get_ascii(bytes data, int64_t start, int64_t end):
    cdef const char *source = PyBytes_AS_STRING(data)
    text = PyUnicode_New(end - start, 0x7F)
    memcpy(PyUnicode_1BYTE_DATA(text), source + start, end - start)
    PyUnicode_1BYTE_DATA(text)[end - start - 1] = source[end - 1] & 0x7F
    return <str>text


cdef inline str get_recent_ascii(bytes data, int64_t start, int64_t end, list recent):
    cdef const uint8_t *source = <uint8_t *>PyBytes_AS_STRING(data) + start
    cdef int64_t last = end - start - 1
    cdef size_t place = (((last * 31 + source[0]) * 31 + source[last // 2]) * 31 + source[last])
    place &= len(recent) - 1
    cdef str text = <str>recent[place]
    if not (
        PyUnicode_GET_LENGTH(text) == last + 1
        and PyUnicode_1BYTE_DATA(text)[last] == source[last] & 0x7F
        and memcmp(PyUnicode_1BYTE_DATA(text), source, last) == 0
    ):
        recent[place] = text = get_ascii(data, start, end)
    return text


cdef inline bytes get_bytes(bytearray buffer, int64_t size):
    return PyByteArray_AS_STRING(buffer)[:size]


cdef inline int64_t get_int64(bytes data, int64_t at, bint little_endian) noexcept:
    cdef int64_t number
    memcpy(&number, PyBytes_AS_STRING(data) + at, 8)
    return number if little_endian == PY_LITTLE_ENDIAN else <int64_t>swap_bytes(number)


cdef inline double get_float64(bytes data, int64_t at, bint little_endian) noexcept:
    cdef Bits bits
    bits.whole = get_int64(data, at, little_endian)
    return bits.real


cdef inline int64_t end_of_ascii(bytes data, int64_t start, int64_t end) noexcept:
    cdef uint64_t top_bits
    while end - start >= 8:
        top_bits = get_int64(data, start, True) & 0x8080808080808080ULL
        if top_bits:
            return start + (trailing_zeros(top_bits) >> 3)
        start += 8
    while start < end and <uint8_t>PyBytes_AS_STRING(data)[start] < 0x80:
        start += 1
    return start


cdef inline bint is_ascii(str text) noexcept:
    return PyUnicode_IS_ASCII(text)


cdef inline bint is_astral(str text) noexcept:
    return PyUnicode_KIND(text) == PyUnicode_4BYTE_KIND


cdef inline bint fits_int64(number) noexcept:
    cdef int overflow = 0
    PyLong_AsLongLongAndOverflow(number, &overflow)
    return not overflow


cdef inline wrap_int(cls, number):
    return new_int(<PyTypeObject *>cls, (number,), NULL)
