cimport cython
from txstorm.topology.tuples cimport OutputStream, Tuple, new_tuple
from txstorm.worker.lanes cimport Lane

cdef Py_ssize_t _ITEMS, _MIN_WEIGHT

cpdef Py_ssize_t overhead(Py_ssize_t trees) noexcept

@cython.locals(items=list, weight=Py_ssize_t, tup=Tuple, _=Py_ssize_t)
cpdef bytes pack_run(header, Lane lane, Py_ssize_t max_tuples, Py_ssize_t max_weight)

@cython.locals(malformed=Py_ssize_t, start=Py_ssize_t, tup=Tuple)
cpdef Py_ssize_t push_tuples(list items, dict sources, Lane lane, Py_ssize_t weight) except -1

@cython.locals(stream=OutputStream, tup=Tuple)
cdef Tuple _read_tuple(list items, Py_ssize_t start, dict sources, Py_ssize_t weight)
