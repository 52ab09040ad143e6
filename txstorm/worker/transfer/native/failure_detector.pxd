cimport cython

@cython.final
cdef class FailureDetector:
    cdef public long long sent
    cdef readonly long long heard, receipt, silence
    cdef long long _asked_from, _awaited, _doubted, _idle, _patience
    cdef long long _switched_at, _fruitless_switches

    cpdef await_receipt(self)
    cpdef note_progress(self)
