cimport cython
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple, new_tuple
from txstorm.wire.native.values cimport are_scalars, is_scalar
from txstorm.worker.routing.groupers cimport Grouper
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.value_rules cimport ValueRules

cdef Py_ssize_t _TUPLE_BYTES, _TREE_BYTES

@cython.final
cdef class Route:
    cdef readonly OutputStream stream
    cdef readonly long long emitted, transferred
    cdef int _task
    cdef Py_ssize_t _max_bytes
    cdef ValueRules _rules
    cdef bint _is_direct
    cdef object _local_tasks
    cdef set _direct_tasks
    cdef list _groupers, _channel_at

    cpdef list as_list(self, values)

    @cython.locals(packed=list, index=Py_ssize_t)
    cpdef list pack(self, list values)

    cdef _pack_field(self, value, Py_ssize_t index)

    @cython.locals(nbytes=Py_ssize_t, index=Py_ssize_t)
    cpdef Py_ssize_t check(self, list packed, Py_ssize_t trees) except -1

    cdef Py_ssize_t size_of_trees(self, Py_ssize_t trees) noexcept

    @cython.locals(grouper=Grouper)
    cpdef list choose(self, list values, direct_task)

    cdef list _choose_direct(self, task)
    cpdef Tuple make_tuple(self, list packed, Py_ssize_t nbytes, task)

    @cython.locals(channel=Channel)
    cpdef deliver(self, Py_ssize_t task, Tuple tup)

    @cython.locals(channel=Channel)
    cpdef deliver_at_once(self, Py_ssize_t task, Tuple tup, list overfilled)
