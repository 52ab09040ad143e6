cimport cython
from txstorm.worker.routing.route cimport Route

@cython.final
cdef class Pending:
    cdef readonly object tup_id, values
    cdef public object key
    cdef readonly long replays
    cdef readonly Py_ssize_t nbytes
    cdef readonly Route route
    cdef object direct_task, sampled_at
    cdef long losses

@cython.final
cdef class PendingTuples:
    cdef public long long limit, held_acks, max_unacked
    cdef readonly long long count, nbytes, max_bytes, timed_out
    cdef readonly object expired
    cdef dict _young, _old, _suspects

    cdef void count_in(self, Pending entry) noexcept
    cdef void count_out(self, Pending entry) noexcept
    cpdef bint is_full(self) noexcept
    cdef put(self, root, Pending entry)
    cdef Pending pop(self, root)

    @cython.locals(entry=Pending)
    cpdef expire_suspects(self)

@cython.final
cdef class Expiry:
    cdef public long long losses, stalls
    cdef long long _losses_seen, _stalls_seen
    cdef list _tracked, _at_risk
    cdef double _timeout, _next_timeout, _suspects_due

    cdef double next_deadline(self) noexcept
    cdef update(self, double now)
