cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.tasks.task cimport Task

cdef class Executor:
    cdef readonly object runtime, queue, tasks, component, name, mailbox
    cdef readonly bint is_async
    cdef public object current_task, invoker, rest
    cdef public bint initialized, stopping, suspended

    cpdef double step(self)

    @cython.locals(count=Py_ssize_t, done=Py_ssize_t, began=cython.double, task=Task, tup=Tuple)
    cpdef bint drain(self, Channel channel, Py_ssize_t limit=*) except -1

    cdef bint _turn_is_over(self, Py_ssize_t done, double began) except -1
