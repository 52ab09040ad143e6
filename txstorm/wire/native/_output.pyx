"""The compiled twin of `_output.py`, which says what each method does. Both give the same bytes."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.datetime cimport (
    PyDate_CheckExact, PyDateTime_CheckExact, date_day, date_month, date_year, datetime_fold,
    datetime_hour, datetime_microsecond, datetime_minute, datetime_second, get_utc,
    import_datetime, PyDateTime_DATE_GET_TZINFO,
)
from cpython.dict cimport PyDict_Next
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy
from txstorm.wire.native._msgpack cimport (
    DATE, DATETIME, TUPLE, UTC_STATE, UTC_STATE_SIZE, Bits,
    PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_IS_COMPACT_ASCII,
)

from txstorm.wire.native.values import ValueTooLarge

import_datetime()
cdef object UTC = get_utc()

cdef enum:
    EXTENSION_HEADER = 6
    LONGEST_FLAT = 1000
    NOT_FLAT = 0x1000000  # More than the size of any flat value.
    LARGEST_IN_A_CELL = 0xFFFF
    LARGEST_SPARE = 0x20000

cdef Output spare = None  # A finished one, whose memory the next value can use.


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Packed:
    pass


@cython.final
cdef class Output:
    def __dealloc__(self):
        PyMem_Free(self._bytes)

    cpdef Packed finish(self, value):
        global spare
        cdef Packed packed = Packed.__new__(Packed)
        packed.value, packed.unshared = value, self.unshared
        packed.data = PyBytes_FromStringAndSize(<char *>self._bytes, self._size)
        packed.nbytes = max(self._size, 8 * self.items)
        packed.fits_a_cell = self._is_plain and self._size <= LARGEST_IN_A_CELL
        if self._allocated <= LARGEST_SPARE:
            spare = self
        return packed

    cpdef bint scalar(self, value) except -1:
        cdef int overflow = 0
        cdef int64_t number
        cdef Py_ssize_t size
        cdef uint8_t *target
        if type(value) is str:
            size = PyUnicode_GET_LENGTH(value)
            if size >= 32 or not PyUnicode_IS_COMPACT_ASCII(value):
                return self._text(value)
            target = self._take(1 + size)
            target[0] = 0xA0 | size
            memcpy(target + 1, PyUnicode_1BYTE_DATA(value), size)
            return True
        if type(value) is not int:
            return self._rarer_scalar(value)
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow:
            self._integer(number)
        return not overflow

    cdef bint _rarer_scalar(self, value) except -1:
        cdef Bits bits
        if type(value) is float:
            bits.real = value
            self._put(0xCB, bits.whole, 8)
        elif value is None or value is False or value is True:
            self._put(0xC0 if value is None else 0xC2 if value is False else 0xC3, 0, 0)
        elif type(value) is bytes:
            self._sized(0xC4, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value))
        elif is_plain_moment(value):
            write_moment(self._take(moment_size(value)), value)
        else:
            return False
        return True

    cdef bint _text(self, value) except -1:
        cdef Py_ssize_t size
        cdef const char *text
        try:
            text = PyUnicode_AsUTF8AndSize(value, &size)
        except UnicodeEncodeError:
            return False
        if size < 32:
            self._put(0xA0 | size, 0, 0)
            memcpy(self._take(size), text, size)
        else:
            self._sized(0xD9, text, size)
        return True

    cpdef int array(self, Py_ssize_t count) except -1:
        return self._header(count, 0x90, 0xDC)

    cpdef int map(self, Py_ssize_t count) except -1:
        return self._header(count, 0x80, 0xDE)

    cpdef Py_ssize_t begin_extension(self, int code) except -1:
        self._is_plain &= code == TUPLE
        self._put(0xC9, code, 5)
        return self._size

    cpdef void end_extension(self, Py_ssize_t start) noexcept:
        big_endian(self._bytes + start - 5, self._size - start, 4)

    cdef inline int _integer(self, int64_t number) except -1:
        write_integer(self._take(integer_size(number)), number)
        return 0

    cdef int _sized(self, uint8_t tag, const char *data, Py_ssize_t size) except -1:
        cdef int step = width_step(size)
        self._put(tag + step, size, 1 << step)
        memcpy(self._take(size), data, size)
        return 0

    cdef int _header(self, Py_ssize_t count, uint8_t short_tag, uint8_t tag) except -1:
        self.items += count
        if count < 16:
            return self._put(short_tag | count, 0, 0)
        return self._put(tag, count, 2) if count < 0x10000 else self._put(tag + 1, count, 4)

    cdef inline int _put(self, uint8_t tag, uint64_t number, int size) except -1:
        cdef uint8_t *target = self._take(1 + size)
        target[0] = tag
        big_endian(target + 1, number, size)
        return 0

    cdef inline uint8_t *_take(self, Py_ssize_t size) except NULL:
        if self._size + size > self._capacity:
            self._grow(self._size + size)
        self._size += size
        return self._bytes + self._size - size

    cdef int _grow(self, Py_ssize_t size) except -1:
        if size > self.limit:
            raise ValueTooLarge(self.limit)
        cdef Py_ssize_t capacity = min(size + self._size + 256, self.limit)
        cdef void *grown = PyMem_Realloc(self._bytes, capacity)
        if grown == NULL:
            raise MemoryError
        self._bytes, self._allocated, self._capacity = <uint8_t *>grown, capacity, capacity
        return 0


cpdef Output new_output(Py_ssize_t limit):
    global spare
    cdef Output output = Output.__new__(Output) if spare is None else spare
    spare = None
    output.limit, output._is_plain = limit, True
    output.items = output.unshared = output._size = 0
    output._capacity = min(limit, output._allocated)
    return output


cpdef Py_ssize_t utf8_size(str text) except -1:
    cdef Py_ssize_t size = len(text)
    cdef Py_UCS4 character
    if not PyUnicode_IS_COMPACT_ASCII(text):
        for character in text:
            size += (<int>character > 0x7F) + (<int>character > 0x7FF) + (<int>character > 0xFFFF)
    return size


cpdef bint is_plain_moment(value) noexcept:
    if not PyDateTime_CheckExact(value):
        return PyDate_CheckExact(value)
    return not is_aware(value) or PyDateTime_DATE_GET_TZINFO(value) == <PyObject *>UTC


cpdef Packed measure_flat(value):
    cdef Py_ssize_t index = 0, size
    cdef PyObject *key
    cdef PyObject *item
    if not (type(value) is dict or type(value) is list) or len(value) > LONGEST_FLAT:
        return None
    cdef Py_ssize_t count = len(value)
    size = 1 if count < 16 else 3
    if type(value) is dict:
        while size < NOT_FLAT and PyDict_Next(value, &index, &key, &item):
            size += short_size(<object>key) + short_size(<object>item)
    else:
        while size < NOT_FLAT and index < count:
            size += short_size(<object>PyList_GET_ITEM(value, index))
            index += 1
    if size >= NOT_FLAT:
        return None
    cdef Packed packed = Packed.__new__(Packed)
    packed.value, packed.nbytes, packed.unshared = value, max(size, 8 * count), 1
    return packed


cdef inline Py_ssize_t short_size(value) noexcept:
    cdef int overflow = 0
    cdef Py_ssize_t size
    if type(value) is str:
        size = PyUnicode_GET_LENGTH(value)
        if size < 256 and PyUnicode_IS_COMPACT_ASCII(value):
            return 1 + (size >= 32) + size
    if type(value) is int:
        size = integer_size(PyLong_AsLongLongAndOverflow(value, &overflow))
        return NOT_FLAT if overflow else size
    if type(value) is float:
        return 9
    if value is None or value is False or value is True:
        return 1
    return moment_size(value) if is_plain_moment(value) else NOT_FLAT


cdef Py_ssize_t moment_size(value) noexcept:
    """For a value that `is_plain_moment`. Most of its numbers take one byte."""
    cdef Py_ssize_t size = EXTENSION_HEADER + 3 + integer_size(date_year(value))
    if not PyDateTime_CheckExact(value):
        return size
    size += 4 + integer_size(datetime_microsecond(value))
    return size + (UTC_STATE_SIZE if is_aware(value) else 1)


cdef uint8_t *write_moment(uint8_t *start, value) noexcept:
    """Write the bytes that `Packer` would, and return their end."""
    cdef bint has_time = PyDateTime_CheckExact(value)
    cdef uint8_t *at = start + EXTENSION_HEADER
    at[0] = 0x99 if has_time else 0x93
    at = write_integer(at + 1, date_year(value))
    at[0], at[1] = date_month(value), date_day(value)
    at += 2
    if has_time:
        at[0], at[1], at[2] = datetime_hour(value), datetime_minute(value), datetime_second(value)
        at = write_integer(at + 3, datetime_microsecond(value))
        at[0], at[1] = datetime_fold(value), 0xC0
        if is_aware(value):
            memcpy(at + 1, UTC_STATE, UTC_STATE_SIZE)
        at += 1 + (UTC_STATE_SIZE if is_aware(value) else 1)
    start[0], start[5] = 0xC9, DATETIME if has_time else DATE
    big_endian(start + 1, at - start - EXTENSION_HEADER, 4)
    return at


cdef inline bint is_aware(value) noexcept:
    return PyDateTime_DATE_GET_TZINFO(value) != <PyObject *>None


cdef inline int integer_size(int64_t number) noexcept:
    if -32 <= number < 128:
        return 1
    return 1 + (1 << width_step(number if number >= 0 else <uint64_t>~number << 1))


cdef inline uint8_t *write_integer(uint8_t *target, int64_t number) noexcept:
    cdef int size = integer_size(number) - 1
    target[0] = (0xCC if number >= 0 else 0xD0) + size // 2 - size // 8 if size else <uint8_t>number
    big_endian(target + 1, number, size)
    return target + 1 + size


cdef inline int width_step(uint64_t number) noexcept:
    """0, 1, 2 or 3, for a number that needs 1, 2, 4 or 8 bytes. msgpack's tags go in that order."""
    return (number >> 8 != 0) + (number >> 16 != 0) + (number >> 32 != 0)


cdef inline void big_endian(uint8_t *target, uint64_t number, int size) noexcept:
    cdef int index
    for index in range(size):
        target[index] = <uint8_t>(number >> 8 * (size - 1 - index))
