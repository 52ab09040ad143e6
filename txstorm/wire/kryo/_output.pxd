cimport cython
cimport txstorm.wire.kryo._inline_memory as memory
from libc.stdint cimport int64_t, uint64_t
from txstorm.wire.kryo._dialect cimport Dialect

cdef int64_t _FIRST_ROOM

@cython.final
cdef class Output:
    cdef readonly Dialect dialect
    cdef int64_t depth, free_items, _size, _capacity
    cdef bytearray _buffer
    cdef unsigned char *_bytes

    cpdef bytes finish(self)
    cdef inline int64_t _room(self, int64_t count) except -1
    cdef int _grow(self, int64_t count) except -1

    @cython.locals(start=int64_t)
    cdef inline int64_t _take(self, int64_t count) except -1

    @cython.locals(position=int64_t)
    cpdef int byte(self, unsigned char byte) except -1

    cpdef int raw(self, bytes data) except -1
    cpdef int fixed(self, tuple layouts, number) except -1
    cpdef int int64(self, int64_t number) except -1
    cpdef int float64(self, double number) except -1

    @cython.locals(position=int64_t, ninth=int64_t)
    cpdef int varlong(self, uint64_t bits) except -1

    @cython.locals(half=uint64_t)
    cpdef int signed_varlong(self, int64_t number) except -1

    @cython.locals(first=int)
    cpdef int flagged_size(self, bint flag, int64_t size) except -1

    @cython.locals(units=str)
    cpdef int string(self, str text) except -1

@cython.locals(output=Output)
cpdef Output new_output(Dialect dialect)
