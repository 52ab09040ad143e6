cimport cython
from libc.stdint cimport int32_t, int64_t

@cython.final
cdef class KryoTuple:
    cdef readonly int32_t task, stream
    cdef readonly int64_t root, edge
    cdef readonly bint is_anchored
    cdef readonly dict more_anchors
    cdef readonly object values

    cdef int anchor(self, int64_t root, int64_t edge) except -1

cpdef KryoTuple new_kryo_tuple(int32_t task, int32_t stream, values)
