cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.lanes cimport Lane
from txstorm.worker.spout_task cimport SpoutTask
from txstorm.worker.task cimport Task

cdef class Executor:
    cdef readonly object runtime, queue, tasks, component, name
    cdef public object current_task
    cdef public bint initialized, stopping

    cpdef double step(self)

    @cython.locals(count=Py_ssize_t, done=Py_ssize_t, deadline=cython.double, task=Task, tup=Tuple)
    cpdef bint drain(self, Lane lane, Py_ssize_t limit=*) except -1

    @cython.locals(done=Py_ssize_t, deadline=cython.double, emits=cython.longlong)
    cpdef bint pump(self, SpoutTask task, long long max_pending) except -1

    cdef bint _batch_is_over(self, Py_ssize_t done, double deadline) except -1
