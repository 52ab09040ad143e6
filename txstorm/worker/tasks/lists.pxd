cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.acking.ack_log cimport count_trees
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.tasks.bolt cimport BoltTask

cdef Py_ssize_t MIN_TREES, MAX_TREES, MAX_SPENT_BYTES

@cython.final
cdef class ListTask(BoltTask):
    cdef bint _in_cycle
    cdef list _spent

    @cython.locals(
        tup=Tuple, nbytes=cython.longlong, last_root=cython.longlong, trees=Py_ssize_t,
        max_trees=Py_ssize_t, may_emit=cython.bint, is_new_root=cython.bint, first=Tuple,
        start=Py_ssize_t,
    )
    cpdef take_list(self, Channel channel, Py_ssize_t limit)

    @cython.locals(more=Py_ssize_t)
    cdef inline bint _may_join(self, Channel channel, Tuple first, Py_ssize_t trees) except -1

    @cython.locals(tup=Tuple)
    cpdef end_list(self, list tups)
