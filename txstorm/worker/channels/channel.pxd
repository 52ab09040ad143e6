cimport cython
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.channels._tuple_queue cimport TupleQueue
from txstorm.worker.waker cimport Waker

cdef double QUEUED_SECONDS
cdef long long FULL_BATCH

cdef class Channel:
    cdef readonly object task
    cdef readonly long long capacity, max_capacity, max_bytes, added, taken, nbytes
    cdef long long _full_at, _full_batch, _least_capacity, _work_done
    cdef double _work_seconds
    cdef public long long confirmed, processed, unconfirmable
    cdef public bint in_cycle
    cdef public object on_release
    cdef Waker _waker
    cdef TupleQueue _tuples
    cdef object _room, _reactor_thread
    cdef set _wakers_at_room
    cdef Py_ssize_t _waiters
    cdef readonly bint closed

    @cython.locals(is_measured=cython.bint, work=cython.longlong, capacity=cython.longlong)
    cpdef note_work(self, long long count, double seconds)
    cpdef resize(self, long long capacity)
    cpdef put(self, Tuple tup)
    cdef inline put_values(
        self, OutputStream stream, int task, values, Py_ssize_t nbytes,
        long long root, long long edge, more_roots, list overfilled
    )
    cpdef long long unfinished(self) noexcept
    cpdef Py_ssize_t waiting(self) except -1
    cdef long long next_root(self) except? -1
    cdef next_more_roots(self)
    cpdef Tuple take(self, Tuple spent=*)

    @cython.locals(before=Py_ssize_t, nbytes=cython.longlong)
    cdef long long take_many(self, list tups, list spent, Py_ssize_t limit, bint one_root) except -1

    cpdef release(self)
    cpdef bint is_full(self) noexcept

cdef class CycleChannel(Channel):
    cdef object _members, _patience

cdef class AckChannel(Channel):
    cdef object _on_drop
