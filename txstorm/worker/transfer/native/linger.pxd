cimport cython
from txstorm.worker.channels.channel cimport Channel

@cython.final
cdef class Linger:
    cdef public object _is_busy
    cdef object _runtime, _until, _poll
    cdef list _channels
    cdef long long _added

    @cython.locals(added=cython.longlong, channel=Channel)
    cpdef bint goes_on(self, Py_ssize_t peers) except -1

@cython.locals(channel=Channel)
cpdef bint any_is_half_full(list channels) except -1
