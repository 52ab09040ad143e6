cimport cython
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.transfer.native.failure_detector cimport FailureDetector

@cython.final
cdef class _SentSegment:
    cdef long long first_tuple, follows
    cdef bytes payload

@cython.final
cdef class ChannelSender:
    cdef readonly Channel channel
    cdef object _sender
    cdef FailureDetector _detector
    cdef list _in_flight
    cdef long long _max_segment_bytes, _in_flight_bytes, _limit, _room_bytes

    @cython.locals(channel=Channel, detector=FailureDetector, sent=_SentSegment, payload=bytes)
    cpdef add_segments(self, list batch)

    cdef _SentSegment _oldest(self)
    cdef bint _has_lost(self, long long receipt) except -1
    cdef bint _may_send(self) except -1

    @cython.locals(sent=_SentSegment, received=Py_ssize_t)
    cpdef bint grant(self, credit) except -1

@cython.final
cdef class ChannelReceiver:
    cdef readonly Channel channel
    cdef readonly bint is_open
    cdef object _runtime, _sources
    cdef long long _received, _received_bytes, _granted, _granted_bytes

    @cython.locals(channel=Channel, count=cython.longlong, loaded=cython.longlong)
    cpdef accept(self, segment, long long size)

    cpdef note_granted(self)
    cpdef bint owes_credit(self) noexcept
    cdef long long _room(self) noexcept
    cdef long long _room_bytes(self) noexcept

@cython.locals(sender=ChannelSender)
cpdef bint has_segments(dict senders, long long receipt) except -1

@cython.locals(receiver=ChannelReceiver)
cpdef bint owe_credit(dict receivers) except -1
