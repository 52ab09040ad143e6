"""The compiled twin of `_ids.py`, which says what each function does."""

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
