from cpython.object cimport PyObject

cpdef long long random_id() noexcept
cpdef unsigned long thread_id() noexcept

cdef struct Ack:
    long long root
    long long value
    PyObject *more_roots

cdef class XorLog:
    cdef Ack *_acks
    cdef Py_ssize_t _count, _capacity

    cpdef add(self, long long root, more_roots, long long value)
    cpdef list drain(self)
