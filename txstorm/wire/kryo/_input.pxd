cimport cython
cimport txstorm.wire.kryo._inline_memory as memory
from libc.stdint cimport int64_t, uint64_t
from txstorm.wire.kryo._dialect cimport Dialect

cdef int64_t _LARGEST_INT, _LARGEST_UNSIGNED
cdef list _RECENT_KEYS

@cython.final
cdef class Input:
    cdef readonly Dialect dialect
    cdef readonly int64_t position, end
    cdef int64_t depth, free_items
    cdef bytes _data
    cdef const unsigned char *_bytes

    cpdef int expect_end(self) except -1

    @cython.locals(start=int64_t)
    cdef inline int64_t skip(self, int64_t count) except -1

    @cython.locals(position=int64_t)
    cpdef int byte(self) except -1

    @cython.locals(byte=int)
    cpdef bint boolean(self) except -1

    @cython.locals(start=int64_t)
    cpdef bytes raw(self, int64_t count)

    cpdef fixed(self, tuple layouts)

    cpdef int64_t int64(self) except? -1
    cpdef double float64(self) except? -1

    @cython.locals(position=int64_t, bits=uint64_t, byte=uint64_t, shift=int)
    cpdef uint64_t varlong(self) except? 0xFFFFFFFFFFFFFFFF

    @cython.locals(bits=uint64_t, half=int64_t)
    cpdef int64_t signed_varlong(self) except? -1

    @cython.locals(bits=uint64_t, number=int64_t)
    cpdef int64_t varint(self) except? -1

    @cython.locals(number=int64_t)
    cpdef int64_t signed_varint(self) except? -1

    @cython.locals(position=int64_t, bits=uint64_t)
    cpdef int64_t size(self) except -1

    cpdef int64_t flagged_size(self, int first) except -1

    @cython.locals(first=int, units=int64_t, start=int64_t)
    cpdef str string(self, bint is_key=*)

    @cython.locals(start=int64_t, end=int64_t)
    cdef inline str _short_string(self, bint is_key)

    @cython.locals(start=int64_t, end=int64_t, lead=int, has_surrogates=bint)
    cdef str _wide_string(self, int64_t units)

@cython.locals(source=Input)
cpdef Input new_input(data, Dialect dialect)
