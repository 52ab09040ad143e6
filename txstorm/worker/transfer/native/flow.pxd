cimport cython
from txstorm.worker.channels.channel cimport Channel

@cython.final
cdef class _SentRun:
    cdef long long first_tuple, follows
    cdef bytes payload

@cython.final
cdef class ChannelSender:
    cdef readonly Channel channel
    cdef object _sender, _contact, _window
    cdef long long _max_run_bytes, _window_bytes, _limit, _room_bytes

    @cython.locals(channel=Channel, sent=_SentRun, payload=bytes)
    cpdef add_runs(self, list batch)

    cdef _SentRun _oldest(self)

@cython.final
cdef class ChannelReceiver:
    cdef readonly Channel channel
    cdef readonly bint is_open
    cdef object _runtime, _sources
    cdef long long _received, _received_bytes, _granted, _granted_bytes

    @cython.locals(channel=Channel, count=cython.longlong, loaded=cython.longlong)
    cpdef accept(self, run, long long size)

    cpdef bint owes_credit(self) noexcept
    cdef long long _room(self) noexcept
    cdef long long _room_bytes(self) noexcept
