cimport cython
from txstorm.worker.lanes cimport Lane

@cython.final
cdef class _SentRun:
    cdef long long first_tuple, follows
    cdef bytes payload

@cython.final
cdef class Outlet:
    cdef readonly Lane lane
    cdef object _sender, _contact, _window
    cdef long long _max_run_weight, _window_bytes, _limit, _room_bytes

    @cython.locals(lane=Lane, sent=_SentRun, payload=bytes)
    cpdef add_runs(self, list batch)

    cdef _SentRun _oldest(self)

@cython.final
cdef class Inlet:
    cdef readonly Lane lane
    cdef readonly bint is_open
    cdef object _runtime, _sources
    cdef long long _received, _received_bytes, _granted, _granted_bytes

    @cython.locals(lane=Lane, count=cython.longlong, loaded=cython.longlong)
    cpdef accept(self, run, long long size)

    cpdef bint owes_credit(self) noexcept
    cdef long long _room(self) noexcept
    cdef long long _room_bytes(self) noexcept
