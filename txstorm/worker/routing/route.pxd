cimport cython
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple, new_tuple
from txstorm.wire.native.values cimport is_scalar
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
    cdef Grouper _sole_grouper
    cdef list _groupers, _channel_at

    cdef values_of(self, values)
    cdef Tuple blank_tuple(self)

    @cython.locals(index=Py_ssize_t)
    cdef pack(self, values, Py_ssize_t trees, Tuple tup)

    cdef _pack_field(self, value, Py_ssize_t index)

    cdef Py_ssize_t size_of_trees(self, Py_ssize_t trees) noexcept

    @cython.locals(grouper=Grouper)
    cdef list choose(self, values, direct_task)

    cdef list _choose_direct(self, task)
    cdef list copy_for(self, task, list packed)

    @cython.locals(channel=Channel)
    cdef deliver(self, Py_ssize_t task, Tuple tup)

    @cython.locals(channel=Channel)
    cdef deliver_at_once(self, Py_ssize_t task, Tuple tup, list overfilled)
