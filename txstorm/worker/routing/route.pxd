cimport cython
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple, new_tuple
from txstorm.worker._ids cimport random_id
from txstorm.worker.routing.groupers cimport Grouper
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.value_rules cimport ValueRules

cdef Py_ssize_t _TUPLE_BYTES, _TREE_BYTES

@cython.locals(edge=cython.longlong)
cdef long long _add_edge(Tuple parent) noexcept

@cython.final
cdef class Route:
    cdef readonly OutputStream stream
    cdef readonly long long emitted, transferred
    cdef int _task
    cdef Py_ssize_t _max_bytes
    cdef ValueRules _rules
    cdef bint _is_direct, _shares_roots, _stays_local
    cdef public object intercept
    cdef object _last_roots, _local_tasks
    cdef set _direct_tasks
    cdef Grouper _sole_grouper
    cdef list _groupers, _channel_at

    @cython.locals(nbytes=Py_ssize_t, tasks=list)
    cdef list emit(self, row, Tuple parent, Py_ssize_t trees, direct_task, list overfilled)

    cdef inline values_of(self, values)
    cdef list _convert(self, values)

    @cython.locals(index=Py_ssize_t)
    cdef inline pack(self, values)

    cdef _pack_field(self, value, Py_ssize_t index)

    @cython.locals(index=Py_ssize_t, nbytes=Py_ssize_t)
    cdef inline Py_ssize_t size_of(self, packed, Py_ssize_t trees) except -1

    cdef Py_ssize_t _size_of_shared_roots(self, Tuple parent, Py_ssize_t trees) except -1

    @cython.locals(grouper=Grouper)
    cdef inline list choose(self, values, direct_task)

    cdef list _choose_direct(self, task)

    @cython.locals(channel=Channel, root=cython.longlong, edge=cython.longlong, task=Py_ssize_t)
    cdef inline send(
        self, list tasks, values, packed, Py_ssize_t nbytes, Tuple parent, list overfilled
    )

    @cython.locals(child=Tuple)
    cdef Tuple make_child(self, task, list packed, Py_ssize_t nbytes, Tuple parent)

    cdef send_children(self, list tasks, list children)
    cdef list _copy_for(self, task, list packed)
