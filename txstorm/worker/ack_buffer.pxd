cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.lanes cimport Doorbell
from txstorm.worker.routing cimport Route

@cython.final
cdef class AckBuffer:
    cdef Route _route
    cdef Doorbell _bell
    cdef object _acked

    cpdef add(self, Tuple tup)

    @cython.locals(root=cython.longlong, value=cython.longlong, tup=Tuple, _=Py_ssize_t)
    cpdef flush(self)

    cdef _send(self, long long root, long long value)
