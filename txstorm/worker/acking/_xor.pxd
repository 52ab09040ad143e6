cpdef long long random_id() noexcept
cpdef unsigned long thread_id() noexcept

cdef struct Pair:
    long long root
    long long value

cdef class XorLog:
    cdef Pair *_pairs
    cdef Py_ssize_t _count, _capacity

    cpdef add(self, long long root, long long value)
    cpdef list drain(self)
