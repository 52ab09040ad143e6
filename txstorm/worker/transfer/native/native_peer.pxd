cimport cython
from txstorm.worker.transfer.connections cimport Destination
from txstorm.worker.transfer.native.control_session cimport ControlSession
from txstorm.worker.transfer.native.failure_detector cimport FailureDetector
from txstorm.worker.transfer.native.flow cimport (
    ChannelReceiver, ChannelSender, has_segments, owe_credit
)
from txstorm.worker.transfer.native.linger cimport any_is_half_full

cdef class NativePeer(Destination):
    cdef readonly ControlSession session
    cdef readonly object last_status
    cdef public object alias
    cdef FailureDetector _detector
    cdef object _agreement, _link, _queues, _standbys
    cdef bint _has_beaten, _has_sent
    cdef dict _senders, _receivers, _told, _heard, _untaken

    @cython.locals(session=ControlSession, sender=ChannelSender, receiver=ChannelReceiver)
    cpdef list _take_batch(self)

    @cython.locals(receiver=ChannelReceiver)
    cpdef hear_segment(self, task, segment, size)

    cdef _hear_receipt(self, receipt)
    cdef _hear_message(self, message)
    cdef _open_receiver(self, channel_id, position)
