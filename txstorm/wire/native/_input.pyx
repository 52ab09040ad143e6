"""The compiled twin of `_input.py`, which can also put off reading a value.

Objects that wait in a channel are slow: they leave the processor's cache, and the garbage collector
visits them. So a compiled channel holds a value as bytes, and its consumer unpacks each just before
`process`. That must not fail, and so it is done only for a **plain** value: one that is made of
scalars, lists, dicts, tuples, dates, and datetimes that are naive or in UTC. `Output` knows whether
what it wrote is plain, and `is_plain` finds that out of a peer's bytes.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.datetime cimport date_new, datetime_new, get_utc, import_datetime
from cpython.dict cimport PyDict_Copy, PyDict_SetItem
from cpython.list cimport PyList_AsTuple, PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int8_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from txstorm.wire.native._msgpack cimport (
    DATE, DATETIME, TUPLE, UTC_STATE, UTC_STATE_SIZE, Bits,
    PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_IS_COMPACT_ASCII, is_ascii, new_ascii,
)

import_datetime()

cdef enum:
    DEEPEST = 4 * 64  # A level of a value is up to three of msgpack's, and a dtype has its own.
    KEYS = 512
    LONGEST_KEY = 31
    SHAPES = 61
    FEWEST_IN_SHAPE = 6  # A smaller dict never has to grow.
    MOST_IN_SHAPE = 64
    PATIENCE = 32  # A shape is replaced once it has failed to fit so many dicts.

cdef enum Kind:
    MALFORMED, NIL, BOOLEAN, SIGNED, UNSIGNED, REAL, TEXT, BINARY, ARRAY, MAP, EXTENSION

cdef struct Input:
    const uint8_t *at
    const uint8_t *end
    uint64_t number  # The last header's number, or its count of bytes or items.
    uint64_t unclaimed  # Each item takes a byte, so all the arrays cannot have more than this.
    PyObject *restore

cdef struct Moment:
    int fields[8]  # From the year to the fold.
    bint is_utc


@cython.final
cdef class Shape:
    """The keys of a recent dict. To copy a blank one and fill it in is quicker than to grow one."""

    cdef dict blank
    cdef tuple keys
    cdef int misses

    def __init__(self, keys):
        self.blank, self.keys = dict.fromkeys(keys), tuple(keys)


# Dicts have the same keys again and again. A key that is found here has its hash already.
cdef PyObject *recent_keys[KEYS]
cdef list shapes = [Shape(()) for _ in range(SHAPES)]


@cython.final
cdef class Reader:
    def __init__(self, restore):
        self._restore = restore

    cpdef read(self, data):
        cdef bytes own = data if type(data) is bytes else bytes(memoryview(data))
        cdef Input source = new_input(<const uint8_t *><const char *>own, len(own))
        source.restore = <PyObject *>self._restore
        return read_all(&source, DEEPEST)


cdef object read_plain(const uint8_t *start, Py_ssize_t size):
    cdef Input source = new_input(start, size)
    return read(&source, DEEPEST)


cdef bint is_plain(const uint8_t *start, Py_ssize_t size) noexcept:
    """Whether `read_plain` is sure to succeed."""
    cdef Input source = new_input(start, size)
    return skip_plain(&source, DEEPEST, False) and source.at == source.end


cdef inline Input new_input(const uint8_t *start, Py_ssize_t size) noexcept:
    return Input(start, start + size, 0, size, NULL)


cdef inline Kind header(Input *source) noexcept:
    """Move past one header. Whatever it says will follow has room to."""
    if source.at == source.end:
        return MALFORMED
    cdef uint8_t tag = source.at[0]
    source.at += 1
    if tag < 0x80 or tag >= 0xE0:
        source.number = <int8_t>tag
        return SIGNED
    if tag == 0xCD and source.end - source.at >= 2:
        source.number = source.at[0] << 8 | source.at[1]
        source.at += 2
        return SIGNED
    if tag >= 0xC0:
        return long_header(source, tag)
    source.number = tag & (0x1F if tag >= 0xA0 else 0x0F)
    if source.number > <uint64_t>(source.end - source.at):
        return MALFORMED
    return TEXT if tag >= 0xA0 else ARRAY if tag >= 0x90 else MAP


cdef Kind long_header(Input *source, uint8_t tag) noexcept:
    cdef Kind kind
    cdef int size = 0, index  # Of the number that follows the tag.
    cdef uint64_t number = 0
    cdef uint32_t narrow
    cdef float single
    cdef Bits bits
    if 0xCC <= tag <= 0xD3:
        kind, size = UNSIGNED if tag < 0xD0 else SIGNED, 1 << (tag & 3)
    elif tag == 0xCA or tag == 0xCB:
        kind, size = REAL, 4 << (tag - 0xCA)
    elif tag <= 0xC3:
        kind, number = NIL if tag == 0xC0 else MALFORMED if tag == 0xC1 else BOOLEAN, tag & 1
    elif tag <= 0xC9:
        kind, size = BINARY if tag < 0xC7 else EXTENSION, 1 << ((tag - 0xC4) % 3)
    elif tag <= 0xD8:
        kind, number = EXTENSION, 1 << (tag - 0xD4)
    elif tag <= 0xDB:
        kind, size = TEXT, 1 << (tag - 0xD9)
    else:
        kind, size = ARRAY if tag < 0xDE else MAP, 2 << (tag & 1)
    if size > source.end - source.at:
        return MALFORMED
    for index in range(size):
        number = number << 8 | source.at[index]
    source.at += size
    if kind == SIGNED:
        number = <int64_t>(number << 64 - 8 * size) >> 64 - 8 * size
    elif kind == UNSIGNED and <int64_t>number >= 0:
        kind = SIGNED
    elif tag == 0xCA:
        narrow = <uint32_t>number
        memcpy(&single, &narrow, 4)
        bits.real = single
        number = bits.whole
    elif kind >= TEXT and number + (kind == EXTENSION) > <uint64_t>(source.end - source.at):
        return MALFORMED
    source.number = number
    return kind


cdef inline const uint8_t *take_bytes(Input *source) noexcept:
    source.at += source.number
    return source.at - source.number


cdef inline int take_extension(Input *source, Input *body) noexcept:
    """Return the extension's code."""
    source.at += 1
    body.at, body.unclaimed, body.restore = take_bytes(source), source.unclaimed, source.restore
    body.end = source.at
    return <int8_t>body.at[-1]


cdef object read_all(Input *source, int depth):
    value = read(source, depth)
    if source.at != source.end:
        raise ValueError("bytes follow the value")
    return value


cdef inline object read(Input *source, int depth):
    cdef Kind kind = header(source)
    if kind == TEXT:
        return new_text(take_bytes(source), source.number)
    if kind == SIGNED:
        return <int64_t>source.number
    return read_rarer(source, kind, depth)


cdef object read_rarer(Input *source, Kind kind, int depth):
    cdef Bits bits
    if kind == REAL:
        bits.whole = source.number
        return bits.real
    if kind == NIL:
        return None
    if kind == BOOLEAN:
        return source.number == 1
    if kind == UNSIGNED:
        return source.number
    if kind == BINARY:
        return PyBytes_FromStringAndSize(<const char *>take_bytes(source), source.number)
    if kind == MALFORMED or depth == 0:
        raise ValueError("nested too deeply" if kind else "the bytes are cut short, or no msgpack")
    if kind == MAP:
        return read_map(source, source.number, depth - 1)
    if kind == ARRAY:
        return read_array(source, source.number, depth - 1)
    return read_extension(source, depth - 1)


cdef object read_array(Input *source, uint64_t count, int depth):
    cdef uint64_t index
    if count > source.unclaimed:
        raise ValueError("more items than bytes")
    source.unclaimed -= count
    items = PyList_New(count)
    for index in range(count):
        item = read(source, depth)
        Py_INCREF(item)
        PyList_SET_ITEM(items, index, item)
    return items


cdef object read_map(Input *source, uint64_t count, int depth):
    if not FEWEST_IN_SHAPE <= count <= MOST_IN_SHAPE:
        return read_entries(source, {}, count, depth)
    cdef uint32_t start
    memcpy(&start, source.at, 4)
    cdef Py_ssize_t slot = (start + count) % SHAPES
    cdef Shape shape = <Shape>shapes[slot]
    cdef uint64_t done = 0
    if <uint64_t>len(shape.keys) != count:
        entries = {}
    else:
        entries = PyDict_Copy(shape.blank)
        for key in shape.keys:
            if not take_key(source, key):
                break
            PyDict_SetItem(entries, key, read(source, depth))
            done += 1
        else:
            return entries
        for key in shape.keys[done:]:
            del entries[key]
    read_entries(source, entries, count - done, depth)
    shape.misses += 1
    if shape.misses >= PATIENCE:
        shapes[slot] = Shape(entries if all([is_short_key(key) for key in entries]) else ())
    return entries


cdef inline bint is_short_key(key) noexcept:
    return type(key) is str and PyUnicode_IS_COMPACT_ASCII(key) and len(<str>key) <= LONGEST_KEY


cdef inline bint take_key(Input *source, key) noexcept:
    """Move past a key that `is_short_key`, if it comes next."""
    cdef Py_ssize_t size = PyUnicode_GET_LENGTH(key)
    if source.end - source.at <= size or source.at[0] != 0xA0 | size:
        return False
    if memcmp(source.at + 1, PyUnicode_1BYTE_DATA(key), size):
        return False
    source.at += 1 + size
    return True


cdef object read_entries(Input *source, dict entries, uint64_t count, int depth):
    cdef uint64_t _
    for _ in range(count):
        if source.at < source.end and source.at[0] >> 5 == 0xA0 >> 5:  # A short text.
            if header(source) == MALFORMED:
                raise ValueError("the bytes are cut short")
            key = find_key(take_bytes(source), source.number)
        else:
            key = read(source, depth)
        PyDict_SetItem(entries, key, read(source, depth))
    return entries


cdef inline object find_key(const uint8_t *text, Py_ssize_t size):
    cdef uint32_t code = size
    cdef Py_ssize_t index
    for index in range(size):
        code = 33 * code + text[index]
    cdef PyObject **slot = &recent_keys[code % KEYS]
    if slot[0] != NULL and PyUnicode_GET_LENGTH(<object>slot[0]) == size:
        if memcmp(PyUnicode_1BYTE_DATA(<object>slot[0]), text, size) == 0:
            return <object>slot[0]
    key = new_text(text, size)
    if PyUnicode_GET_LENGTH(key) == size:  # It is ASCII.
        Py_XDECREF(slot[0])
        Py_INCREF(key)
        slot[0] = <PyObject *>key
    return key


cdef inline object new_text(const uint8_t *text, Py_ssize_t size):
    if size < 64 and is_ascii(text, size):
        return new_ascii(text, size)
    return PyUnicode_DecodeUTF8(<const char *>text, size, NULL)


cdef object read_extension(Input *source, int depth):
    cdef Input body
    cdef Moment moment
    cdef int code = take_extension(source, &body)
    cdef int *at = moment.fields
    if parse_moment(&body, code, &moment):
        if code == DATE:
            return date_new(at[0], at[1], at[2])
        zone = get_utc() if moment.is_utc else None
        return datetime_new(at[0], at[1], at[2], at[3], at[4], at[5], at[6], zone, at[7])
    state = read_all(&body, depth)
    source.unclaimed = body.unclaimed
    if code == TUPLE and type(state) is list:
        return PyList_AsTuple(state)
    if source.restore == NULL:
        raise ValueError("the value is not plain")
    return (<object>source.restore)(code, state)


cdef uint32_t[8] LEAST = [1, 1, 1, 0, 0, 0, 0, 0]
cdef uint32_t[8] MOST = [9999, 12, 31, 23, 59, 59, 999_999, 1]


cdef bint parse_moment(const Input *body, int code, Moment *moment) noexcept:
    """Whether the extension is a valid date or datetime that is plain, as `Output` writes one."""
    cdef int index, size, count = 3 if code == DATE else 8
    cdef uint32_t number
    cdef const uint8_t *at = body.at + 1
    if code != DATE and code != DATETIME:
        return False
    if at > body.end or at[-1] != (0x93 if code == DATE else 0x99):  # The header of the array.
        return False
    for index in range(count):
        if at == body.end:
            return False
        number = at[0]
        at += 1
        if number >= 0x80:
            size, number = 1 << (number & 3) if 0xCC <= number <= 0xCE else 0, 0
            if not 0 < size <= body.end - at:
                return False
            while size:
                number = number << 8 | at[0]
                at, size = at + 1, size - 1
        if not LEAST[index] <= number <= MOST[index]:
            return False
        moment.fields[index] = number
    if moment.fields[2] > days_in_month(moment.fields[0], moment.fields[1]):
        return False
    moment.is_utc = body.end - at == UTC_STATE_SIZE and not memcmp(at, UTC_STATE, UTC_STATE_SIZE)
    if code == DATE:
        return at == body.end
    return moment.is_utc or (body.end - at == 1 and at[0] == 0xC0)


cdef inline int days_in_month(int year, int month) noexcept:
    if month == 2:
        return 28 + (year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    return 30 if month in (4, 6, 9, 11) else 31


cdef inline bint skip_plain(Input *source, int depth, bint is_key) noexcept:
    """Move past one value as `read` would, and say whether it is plain. A key must be hashable."""
    cdef Kind kind = header(source)
    if kind == TEXT:
        return is_utf8(take_bytes(source), source.number)
    if kind == BINARY:
        take_bytes(source)
    if kind < ARRAY:
        return kind != MALFORMED
    if depth == 0:
        return False
    if kind == EXTENSION:
        return skip_extension(source, depth - 1, is_key)
    return not is_key and skip_items(source, kind == MAP, depth - 1, False)


cdef bint skip_items(Input *source, bint is_map, int depth, bint is_key) noexcept:
    cdef uint64_t _, count = source.number
    for _ in range(count):
        if is_map and not skip_plain(source, depth, True):
            return False
        if not skip_plain(source, depth, is_key):
            return False
    return True


cdef bint skip_extension(Input *source, int depth, bint is_key) noexcept:
    cdef Input body
    cdef Moment moment
    cdef int code = take_extension(source, &body)
    if code != TUPLE:
        return parse_moment(&body, code, &moment)
    if depth == 0 or header(&body) != ARRAY:
        return False
    return skip_items(&body, False, depth - 1, is_key) and body.at == body.end


cdef inline bint is_utf8(const uint8_t *text, Py_ssize_t size) noexcept:
    return is_ascii(text, size) or can_decode(text, size)


cdef bint can_decode(const uint8_t *text, Py_ssize_t size) noexcept:
    try:
        PyUnicode_DecodeUTF8(<const char *>text, size, NULL)
    except UnicodeDecodeError:
        return False
    return True
