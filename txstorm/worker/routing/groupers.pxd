cimport cython
from txstorm.topology.hashing cimport as_int32, fold, java_hash
from txstorm.worker.value_rules cimport ValueRules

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

cdef class PartialKeyGrouper(Grouper):
    cdef ValueRules _rules
    cdef list _positions, _uses

cdef class CustomGrouper(Grouper):
    cdef object _offered, _stream, _choose
