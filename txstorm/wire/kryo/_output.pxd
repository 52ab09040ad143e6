cimport cython
from libc.stdint cimport int64_t, uint64_t
from txstorm.wire.kryo._dialect cimport Dialect

cdef bytearray _BLANK

@cython.final
cdef class Output:
    cdef readonly Dialect dialect
    cdef int64_t depth, free_items, _size
    cdef bytearray _buffer
    cdef unsigned char *_bytes

    cpdef bytes finish(self)
    cdef int64_t _room(self, int64_t count) except -1

    @cython.locals(position=int64_t)
    cpdef byte(self, unsigned char byte)

    @cython.locals(start=int64_t)
    cpdef raw(self, bytes data)

    cpdef fixed(self, tuple layouts, number)

    @cython.locals(start=int64_t, flip=int, index=int)
    cpdef int64(self, int64_t number)

    @cython.locals(position=int64_t, ninth=int64_t)
    cpdef varlong(self, uint64_t bits)

    @cython.locals(half=uint64_t)
    cpdef signed_varlong(self, int64_t number)

    @cython.locals(first=int)
    cpdef flagged_size(self, bint flag, int64_t size)

    @cython.locals(position=int64_t, character=Py_UCS4)
    cpdef string(self, str text)

@cython.locals(output=Output)
cpdef Output new_output(Dialect dialect)
