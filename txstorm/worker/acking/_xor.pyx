"""The compiled twin of `_xor.py`, which says what each function does."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF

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

    cpdef add(self, long long root, more_roots, long long value):
        cdef Ack *last = self._acks + self._count - 1
        if self._count and last.root == root and last.more_roots == <PyObject *>more_roots:
            last.value ^= value
            return
        cdef Ack *grown
        if self._count == self._capacity:
            grown = <Ack *>PyMem_Realloc(self._acks, (2 * self._capacity + 16) * sizeof(Ack))
            if grown == NULL:
                raise MemoryError
            self._acks = grown
            self._capacity = 2 * self._capacity + 16
        Py_INCREF(more_roots)
        self._acks[self._count] = Ack(root, value, <PyObject *>more_roots)
        self._count += 1

    cpdef list drain(self):
        cdef Ack *acks = self._acks
        cdef Py_ssize_t at, count = self._count
        self._acks = NULL
        self._count = self._capacity = 0
        try:
            return [
                (acks[at].root, <object>acks[at].more_roots, acks[at].value) for at in range(count)
            ]
        finally:
            free_acks(acks, count)

    def __dealloc__(self):
        free_acks(self._acks, self._count)


cdef void free_acks(Ack *acks, Py_ssize_t count) noexcept:
    cdef Py_ssize_t at
    for at in range(count):
        Py_XDECREF(acks[at].more_roots)
    PyMem_Free(acks)
