cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.executors.executor cimport Executor
from txstorm.worker.tasks.attempt cimport Attempt
from txstorm.worker.tasks.bolt cimport BoltTask

cdef object _RETURNED

@cython.locals(references=Py_ssize_t, weak_references=Py_ssize_t, cancellations=Py_ssize_t)
cdef Py_ssize_t _count_claims(handle) except -1

@cython.final
cdef class Begun:
    cdef readonly object tup
    cdef Attempt _attempt
    cdef object _steps, _awaited, _error
    cdef bint _is_first

@cython.final
cdef class Turn:
    cdef readonly Py_ssize_t taken, unstarted
    cdef readonly bint needs_tasks
    cdef Executor _executor
    cdef Channel _channel
    cdef BoltTask _task
    cdef list _outbound
    cdef Py_ssize_t _limit
    cdef double _began

    @cython.locals(task=BoltTask, channel=Channel, tup=Tuple, claims=Py_ssize_t)
    cpdef run(self, call)

    @cython.locals(channel=Channel, has_input=cython.bint)
    cdef bint _may_take(self) except -1

    @cython.locals(attempt=Attempt, ended=Attempt)
    cdef _call(self, call, Tuple tup)
