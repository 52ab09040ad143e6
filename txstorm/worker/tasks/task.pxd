cimport cython
from txstorm.worker._ids cimport thread_id
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.waker cimport Waker
from txstorm.worker.routing.route cimport Route

cdef class Task:
    cdef readonly object component, task_id, instance, outbound_channels
    cdef public object state
    cdef readonly long long acked, failed, initial_emits
    cdef dict _routes, _stream_stats
    cdef Route _default_route
    cdef Waker _reactor_waker
    cdef object _runtime, _queues, _now
    cdef unsigned long _thread
    cdef readonly bint closed
    cdef bint _debug
    cdef double _sample_rate, _sample_credit

    cpdef execute(self, Tuple tup)

    @cython.locals(route=Route)
    cdef Route _find_route(self, stream)

    @cython.locals(due=cython.bint)
    cdef bint _sample_due(self) noexcept
