"""The compiled twin of `_output.py`, which says what each method does. Both give the same bytes."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy
from txstorm.wire.native._cells cimport Bits

from txstorm.wire.native.values import ValueTooLarge


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Packed:
    pass


@cython.final
@cython.freelist(4)
cdef class Output:
    def __dealloc__(self):
        if self._bytes != self._first_bytes:
            PyMem_Free(self._bytes)

    cpdef Packed finish(self, value):
        cdef Packed packed = Packed.__new__(Packed)
        packed.value, packed.unshared = value, self.unshared
        packed.data = PyBytes_FromStringAndSize(<char *>self._bytes, self._size)
        packed.nbytes = max(self._size, 8 * self.items)
        return packed

    cpdef bint scalar(self, value) except -1:
        cdef int overflow = 0
        cdef int64_t number
        cdef Py_ssize_t size
        cdef const char *text
        cdef Bits bits
        if type(value) is str:
            try:
                text = PyUnicode_AsUTF8AndSize(value, &size)
            except UnicodeEncodeError:
                return False
            if size < 32:
                self._put(0xA0 | size, 0, 0)
                memcpy(self._take(size), text, size)
            else:
                self._sized(0xD9, text, size)
        elif type(value) is int:
            number = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow:
                return False
            self._integer(number)
        elif type(value) is float:
            bits.real = value
            self._put(0xCB, bits.whole, 8)
        elif value is None or value is False or value is True:
            self._put(0xC0 if value is None else 0xC2 if value is False else 0xC3, 0, 0)
        elif type(value) is bytes:
            self._sized(0xC4, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value))
        else:
            return False
        return True

    cpdef int array(self, Py_ssize_t count) except -1:
        return self._header(count, 0x90, 0xDC)

    cpdef int map(self, Py_ssize_t count) except -1:
        return self._header(count, 0x80, 0xDE)

    cpdef Py_ssize_t begin_extension(self, int code) except -1:
        self._put(0xC9, code, 5)
        return self._size

    cpdef void end_extension(self, Py_ssize_t start) noexcept:
        big_endian(self._bytes + start - 5, self._size - start, 4)

    cdef int _integer(self, int64_t number) except -1:
        if -32 <= number < 128:
            return self._put(<uint8_t>number, 0, 0)
        cdef int step = width_step(number if number >= 0 else <uint64_t>~number << 1)
        return self._put((0xCC if number >= 0 else 0xD0) + step, number, 1 << step)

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
        cdef bint is_first = self._bytes == self._first_bytes
        cdef Py_ssize_t capacity = min(size + self._size, self.limit)
        cdef void *grown = PyMem_Realloc(NULL if is_first else self._bytes, capacity)
        if grown == NULL:
            raise MemoryError
        if is_first:
            memcpy(grown, self._bytes, self._size)
        self._bytes, self._capacity = <uint8_t *>grown, capacity
        return 0


cpdef Output new_output(Py_ssize_t limit):
    cdef Output output = Output.__new__(Output)
    output.limit = limit
    output._bytes = output._first_bytes
    output._capacity = min(limit, <Py_ssize_t>sizeof(output._first_bytes))
    return output


cdef inline int width_step(uint64_t number) noexcept:
    """0, 1, 2 or 3, for a number that needs 1, 2, 4 or 8 bytes. msgpack's tags go in that order."""
    return (number >> 8 != 0) + (number >> 16 != 0) + (number >> 32 != 0)


cdef inline void big_endian(uint8_t *target, uint64_t number, int size) noexcept:
    cdef int index
    for index in range(size):
        target[index] = <uint8_t>(number >> 8 * (size - 1 - index))
