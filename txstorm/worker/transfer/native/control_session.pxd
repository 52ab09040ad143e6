cimport cython
from txstorm.worker.transfer.native.failure_detector cimport FailureDetector

@cython.final
cdef class ControlSession:
    cdef readonly object us, receipt
    cdef public bint is_due, rides_along
    cdef FailureDetector _detector
    cdef object _messages, _heard_number, _heard_link
    cdef list _last_said
    cdef long long _beats_since_doubt, _beats_since_segment, _beats_since_envelope
    cdef bint _owes_receipt

    cpdef bint is_for_us(self, envelope) except -1
    cpdef bint accept(self, envelope) except -1
    cpdef note_segment(self)

    @cython.locals(detector=FailureDetector)
    cpdef bytes make_envelope(self, link)
