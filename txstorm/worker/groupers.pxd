cimport cython
from txstorm.topology.hashing cimport as_int32, fold, java_hash, key_hash

cdef class Grouper:
    cdef list _tasks, _singles

    cpdef list choose(self, values)

cdef class ShuffleGrouper(Grouper):
    cdef long long _turn

cdef class FieldsGrouper(Grouper):
    cdef list _positions

    @cython.locals(code=cython.longlong, position=Py_ssize_t)
    cpdef list choose(self, values)

cdef class PartialKeyGrouper(Grouper):
    cdef list _positions, _uses

cdef class CustomGrouper(Grouper):
    cdef object _offered, _stream, _choose
