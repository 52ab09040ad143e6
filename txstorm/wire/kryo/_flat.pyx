"""Flat tuples, as `_flat.py` defines them, in one pass that makes no object but the result."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from txstorm.wire.kryo.tuples cimport new_kryo_tuple

from txstorm.wire import java

cdef extern from "Python.h":
    bint PY_LITTLE_ENDIAN
    bint PyUnicode_IS_ASCII(text)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t bits)

cdef enum:
    # The tags of these classes are the same in every dialect.
    OTHER = 0
    INTEGER = 2
    STRING = 3
    LONG = 9
    DOUBLE = 10
    MOST_VALUES = 32  # So their count takes one byte.
    MOST_TEXT = 2048
    ROOM = 32 + 10 * MOST_VALUES + MOST_TEXT

cdef union Number:
    uint64_t bits
    double real

cdef struct Cursor:
    const uint8_t *at
    const uint8_t *end
    bint failed  # Once it is set, what is read is safe but means nothing.

cdef object integer_type = java.Integer, new_int = int.__new__


cpdef bytes encode(KryoTuple tup, Dialect dialect):
    if tup.more_anchors is not None or not isinstance(tup.values, (list, tuple)):
        return None
    cdef Py_ssize_t count = PySequence_Fast_GET_SIZE(tup.values), text = 0, index
    cdef PyObject **values = PySequence_Fast_ITEMS(tup.values)
    cdef uint8_t[MOST_VALUES] tags
    cdef bint alike = dialect.kryo5 and count > 0
    if count > MOST_VALUES:
        return None
    for index in range(count):
        tags[index] = tag_of(<object>values[index])
        if tags[index] == STRING:
            text += PyUnicode_GET_LENGTH(<object>values[index])
        if tags[index] == OTHER or text > MOST_TEXT:
            return None
        alike &= tags[index] == tags[0]

    cdef uint8_t[ROOM] payload
    cdef uint8_t *at = put_varlong(payload, <uint32_t>tup.task)
    at = put_varlong(at, <uint32_t>tup.stream)
    at = put_byte(at, tup.is_anchored)
    if tup.is_anchored:
        at = put_fixed(at, tup.root, dialect.kryo5)
        at = put_fixed(at, tup.edge, dialect.kryo5)
    at = put_byte(at, alike << 7 | count + dialect.kryo5)
    if alike:
        at = put_byte(put_byte(at, tags[0]), False)  # None of them is null.
    for index in range(count):
        if not alike:
            at = put_byte(at, tags[index])
        at = put_body(at, tags[index], <object>values[index], dialect)
    return payload[: at - payload]


cdef inline uint8_t tag_of(value) noexcept:
    cdef int overflow = 0
    if type(value) is str:
        return STRING if PyUnicode_IS_ASCII(value) else OTHER
    if type(value) is int or type(value) is integer_type:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return OTHER if overflow else LONG if type(value) is int else INTEGER
    return DOUBLE if type(value) is float else OTHER


cdef inline uint8_t *put_body(uint8_t *at, uint8_t tag, value, Dialect dialect) noexcept:
    cdef Number number
    if tag == STRING:
        return put_text(at, value, dialect.longest_short_string)
    if tag == DOUBLE:
        number.real = PyFloat_AS_DOUBLE(value)
        return put_fixed(at, number.bits, dialect.kryo5)
    cdef int64_t whole = value
    return put_varlong(at, <uint64_t>whole << 1 ^ <uint64_t>(whole >> 63))


cdef inline uint8_t *put_text(uint8_t *at, text, int longest_short) noexcept:
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(text), size = length + 1
    cdef const uint8_t *characters = PyUnicode_1BYTE_DATA(text)
    if 1 < length <= longest_short:
        memcpy(at, characters, length)
        return put_byte(at + length - 1, characters[length - 1] | 0x80)
    if size < 0x40:
        at = put_byte(at, 0x80 | size)
    else:
        at = put_varlong(put_byte(at, 0xC0 | size & 0x3F), size >> 6)
    memcpy(at, characters, length)
    return at + length


cdef inline uint8_t *put_byte(uint8_t *at, uint8_t byte) noexcept:
    at[0] = byte
    return at + 1


cdef inline uint8_t *put_varlong(uint8_t *at, uint64_t bits) noexcept:
    cdef uint8_t *ninth = at + 8  # It has no continuation bit.
    while bits > 0x7F and at < ninth:
        at = put_byte(at, bits & 0x7F | 0x80)
        bits >>= 7
    return put_byte(at, <uint8_t>bits)


cdef inline uint8_t *put_fixed(uint8_t *at, uint64_t bits, bint little_endian) noexcept:
    if little_endian != PY_LITTLE_ENDIAN:
        bits = swap_bytes(bits)
    memcpy(at, &bits, 8)
    return at + 8


cpdef KryoTuple decode(data, Dialect dialect):
    if type(data) is not bytes:
        return None
    cdef const uint8_t *start = <uint8_t *>PyBytes_AS_STRING(data)
    cdef Cursor source = Cursor(start, start + PyBytes_GET_SIZE(data), False)
    cdef uint64_t task = get_varlong(&source)
    cdef uint64_t stream = get_varlong(&source)
    cdef uint8_t anchors = get_byte(&source)
    if (task | stream) >> 32 or anchors > 1:
        return None
    cdef KryoTuple tup = new_kryo_tuple(<int32_t>task, <int32_t>stream, None)
    if anchors:
        tup.is_anchored = True
        tup.root = <int64_t>get_fixed(&source, dialect.kryo5)
        tup.edge = <int64_t>get_fixed(&source, dialect.kryo5)
    tup.values = get_values(&source, dialect.kryo5)
    return None if source.failed or source.at != source.end else tup


cdef inline list get_values(Cursor *source, bint kryo5):
    cdef uint8_t first = get_byte(source), tag = OTHER
    cdef bint alike = kryo5 and first > 0x81
    cdef Py_ssize_t count = (first & 0x7F if alike else first) - kryo5, index
    if alike:
        tag = get_byte(source)
        source.failed |= get_byte(source) != 0
    if not 0 <= count <= MOST_VALUES:
        return give_up(source)
    cdef list values = [None] * count
    for index in range(count):
        values[index] = get_body(source, tag if alike else get_byte(source), kryo5)
    return values


cdef inline object get_body(Cursor *source, uint8_t tag, bint kryo5):
    cdef Number number
    if source.failed:
        return None
    if tag == STRING:
        return get_text(source)
    if tag == DOUBLE:
        number.bits = get_fixed(source, kryo5)
        return number.real
    number.bits = get_varlong(source)
    cdef int64_t whole = <int64_t>(number.bits >> 1) ^ -<int64_t>(number.bits & 1)
    if tag == LONG:
        return whole
    if tag == INTEGER and whole == <int32_t>whole:
        return new_int(integer_type, whole)
    return give_up(source)


cdef inline object get_text(Cursor *source):
    cdef const uint8_t *start = source.at
    cdef uint8_t first = get_byte(source)
    if first < 0x80:
        while get_byte(source) < 0x80 and not source.failed:
            pass
        return None if source.failed else unmarked_text(start, source.at - start)
    cdef uint64_t size = first & 0x3F
    if first & 0x40:
        size |= <uint64_t>get_byte(source) << 6  # If more follows, it is over `MOST_TEXT`.
    if not 0 < size <= MOST_TEXT or size - 1 > <uint64_t>(source.end - source.at):
        return give_up(source)
    cdef uint8_t bits = 0
    cdef Py_ssize_t length = size - 1, index
    start, source.at = source.at, source.at + length
    for index in range(length):
        bits |= start[index]
    return start[:length].decode("ascii") if bits < 0x80 else give_up(source)


cdef inline object unmarked_text(const uint8_t *start, Py_ssize_t length):
    text = PyUnicode_New(length, 0x7F)
    memcpy(PyUnicode_1BYTE_DATA(text), start, length)
    PyUnicode_1BYTE_DATA(text)[length - 1] = start[length - 1] & 0x7F
    return text


cdef inline object give_up(Cursor *source):
    source.failed = True


cdef inline uint8_t get_byte(Cursor *source) noexcept:
    if source.at == source.end:
        source.failed = True
        return 0
    source.at += 1
    return source.at[-1]


cdef inline uint64_t get_varlong(Cursor *source) noexcept:
    cdef uint64_t bits = 0, byte
    cdef int shift = 0
    while (byte := get_byte(source)) > 0x7F and shift < 56:
        bits |= (byte & 0x7F) << shift
        shift += 7
    return bits | byte << shift


cdef inline uint64_t get_fixed(Cursor *source, bint little_endian) noexcept:
    cdef uint64_t bits = 0
    if source.end - source.at < 8:
        source.failed = True
    else:
        memcpy(&bits, source.at, 8)
        source.at += 8
    return bits if little_endian == PY_LITTLE_ENDIAN else swap_bytes(bits)
