cimport cython
from txstorm.topology.hashing cimport as_int32, fold, long_hash
from txstorm.topology.streams cimport OutputStream
from txstorm.worker.channels.channel cimport Channel

cdef Py_ssize_t _NBYTES, _BEHIND

@cython.final
cdef class AckRoute:
    cdef OutputStream _stream
    cdef int _task
    cdef dict _channels
    cdef list _channels_in_order

    cpdef to_acker(self, long long root, long long number)

    @cython.locals(channel=Channel)
    cpdef bint offer(self, long long root, long long number) except -1

    cpdef Channel channel_for(self, long long root)
    cpdef Channel channel_at(self, long long index)
    cpdef to_spout(self, int task, long long root, long long number)
    cdef inline _send(self, Channel channel, long long root, long long number)
