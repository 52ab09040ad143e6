cdef class Destination:
    cdef readonly object address, check, connection, dial
    cdef readonly list channels
    cdef readonly object _runtime
    cdef object _explainer, _earlier_failure
    cdef bint _blocked

    cpdef list _take_batch(self)
    cdef _block_until(self, event)
