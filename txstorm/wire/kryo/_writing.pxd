cimport cython
from txstorm.wire.kryo cimport _kinds as kinds
from txstorm.wire.kryo._output cimport Output

cdef object _SMALLEST_LONG, _LARGEST_LONG
cdef int _MIXED

@cython.locals(kind=int)
cpdef write_object(Output output, value)

@cython.locals(kind=int)
cpdef write_items(Output output, tuple items)

cdef int _kind_of(Output output, value) except -3
cdef _write_kind(Output output, int kind)

@cython.locals(shared=int, kind=int)
cdef int _shared_kind(Output output, tuple items) except -3

@cython.locals(nullable=bint, marked=bint)
cdef _write_alike(Output output, int kind, tuple items)

cdef _write_body(Output output, int kind, value)
cdef _write_array(Output output, bytes data)
cdef _write_container(Output output, int kind, value)
cdef _write_map(Output output, entries)
