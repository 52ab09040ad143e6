"""The compiled twin of `_xor.py`, which says what each function does."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.pythread cimport PyThread_get_thread_ident

import secrets

cdef unsigned long long _state = secrets.randbits(64)


cpdef long long random_id() noexcept:
    # SplitMix64. Its multiplications leave no XOR relation between successive ids.
    global _state
    _state += 0x9E3779B97F4A7C15ULL
    cdef unsigned long long mixed = (_state ^ (_state >> 30)) * 0xBF58476D1CE4E5B9ULL
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBULL
    return <long long>((mixed ^ (mixed >> 31)) >> 1) or 1


cpdef unsigned long thread_id() noexcept:
    return PyThread_get_thread_ident()


cdef class XorLog:
    # No Python code can run while the fields are in flux, so the GIL is lock enough.

    cpdef add(self, long long root, long long value):
        if self._count and self._pairs[self._count - 1].root == root:
            self._pairs[self._count - 1].value ^= value
            return
        cdef Pair *grown
        if self._count == self._capacity:
            grown = <Pair *>PyMem_Realloc(self._pairs, (2 * self._capacity + 16) * sizeof(Pair))
            if grown == NULL:
                raise MemoryError
            self._pairs = grown
            self._capacity = 2 * self._capacity + 16
        self._pairs[self._count] = Pair(root, value)
        self._count += 1

    cpdef list drain(self):
        cdef Pair *pairs = self._pairs
        cdef Py_ssize_t index, count = self._count
        self._pairs = NULL
        self._count = self._capacity = 0
        try:
            return [(pairs[index].root, pairs[index].value) for index in range(count)]
        finally:
            PyMem_Free(pairs)

    def __dealloc__(self):
        PyMem_Free(self._pairs)
