cimport cython

@cython.final
cdef class StreamStats:
    cdef public long long emitted, transferred, executed, acked, failed
    cdef public double execute_seconds, ack_seconds
    cdef public long long execute_samples, ack_samples

    cpdef time_execute(self, double seconds)
    cpdef time_ack(self, double seconds)
