cimport cython
from txstorm.topology.hashing cimport as_int32, fold, java_hash, text_hash
from txstorm.worker.value_rules cimport ValueRules

cdef unsigned long long _MULTIPLIER, _STATE_MASK

cdef class Grouper:
    cdef readonly list _tasks, _singles  # So that a subclass need not be declared here.

    cpdef list choose(self, values)

cdef class ShuffleGrouper(Grouper):
    cdef long long _turn

cdef class LoadAwareGrouper(ShuffleGrouper):
    cdef dict _loads, _owed

cdef class FieldsGrouper(Grouper):
    cdef ValueRules _rules
    cdef list _positions

    @cython.locals(code=cython.longlong, position=Py_ssize_t)
    cpdef list choose(self, values)

@cython.final
cdef class JavaRandom:
    cdef unsigned long long _state

    cpdef void seed(self, long long seed) noexcept

    @cython.locals(bits=cython.longlong)
    cpdef Py_ssize_t next_int(self, long long bound) except -1

cdef class PartialKeyGrouper(Grouper):
    cdef ValueRules _rules
    cdef list _positions, _uses
    cdef JavaRandom _draws

    @cython.locals(first=Py_ssize_t, second=Py_ssize_t, chosen=Py_ssize_t, draws=JavaRandom)
    cpdef list choose(self, values)

    @cython.locals(code=cython.longlong, field=cython.longlong, shift=int, position=Py_ssize_t)
    cdef long long _hash_key(self, values) except -1

cdef class CustomGrouper(Grouper):
    cdef object _offered, _stream, _choose
    cdef dict _single_of
