cimport cython

cdef long long _MASK, _SIGN

cpdef long long as_int32(long long code) noexcept
cpdef long long fold(long long code, long long item) noexcept
cpdef long long java_hash(value) except -1
cpdef long long key_hash(value, dict value_types=*) except -1

@cython.locals(code=cython.longlong, point=cython.longlong, character=Py_UCS4)
cpdef long long text_hash(str text) except -1

@cython.locals(high=cython.longlong)
cpdef long long long_hash(long long number) except -1

cdef _canonical(value, dict value_types)
