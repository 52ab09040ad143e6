cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker._tuple_queue cimport TupleQueue

@cython.final
cdef class Doorbell:
    cdef object _wake
    cdef bint _armed

    cpdef arm(self)
    cpdef ring(self)

cdef double QUEUED_SECONDS
cdef long long FULL_BATCH

cdef class Lane:
    cdef readonly object task
    cdef readonly long long capacity, max_capacity, max_weight, added, taken, weight
    cdef long long _full_at, _full_batch, _least_capacity, _work_done
    cdef double _work_seconds
    cdef public long long done
    cdef public bint in_cycle
    cdef public object on_release
    cdef Doorbell _bell
    cdef TupleQueue _tuples
    cdef object _room, _reactor_thread
    cdef set _bells_at_room
    cdef Py_ssize_t _waiters
    cdef bint _closed

    @cython.locals(is_measured=cython.bint, work=cython.longlong, capacity=cython.longlong)
    cpdef note_work(self, long long count, double seconds)
    cpdef resize(self, long long capacity)
    cpdef put(self, Tuple tup)
    cdef inline add(self, Tuple tup)
    cpdef Py_ssize_t waiting(self) except -1
    cpdef Tuple take(self)
    cpdef release(self)
    cpdef bint is_full(self) noexcept

cdef class CycleLane(Lane):
    cdef object _members, _patience

cdef class AckLane(Lane):
    cdef object _on_drop
