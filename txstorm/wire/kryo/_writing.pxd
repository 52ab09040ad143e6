cimport cython
cimport txstorm.wire.kryo._kinds as kinds
cimport txstorm.wire.kryo._inline_memory as memory
from txstorm.wire.kryo._output cimport Output

cdef dict _KINDS

@cython.locals(kind=int)
cpdef int write_object(Output output, value) except -1

@cython.locals(kind=int)
cpdef write_items(Output output, tuple items)

cdef int _kind_of(Output output, value) except -3
cdef inline int _write_kind(Output output, int kind) except -1

@cython.locals(shared=int, kind=int)
cdef int _shared_kind(Output output, tuple items) except -3

@cython.locals(nullable=bint, marked=bint)
cdef _write_alike(Output output, int kind, tuple items)

cdef int _write_body(Output output, int kind, value) except -1
cdef int _write_array(Output output, bytes data) except -1
cdef int _write_container(Output output, int kind, value) except -1
cdef int _write_map(Output output, entries) except -1
