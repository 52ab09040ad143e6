cimport cython
from txstorm.worker._acking cimport thread_id
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.lanes cimport Doorbell
from txstorm.worker.routing cimport Route

cdef class Task:
    cdef readonly object component, task_id, instance
    cdef readonly long long acked, failed
    cdef dict _routes, _tallies
    cdef Route _default_route
    cdef Doorbell _reactor_bell
    cdef object _runtime, _queues, _now
    cdef unsigned long _thread
    cdef bint _debug, _closed
    cdef double _sample_rate, _sample_credit

    cpdef execute(self, Tuple tup)

    @cython.locals(route=Route)
    cdef Route _find_route(self, stream)

    @cython.locals(due=cython.bint)
    cdef bint _sample_due(self) noexcept
