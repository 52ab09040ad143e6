cimport cython
from libc.stdint cimport int64_t
from txstorm.wire.kryo cimport _reading as reading
from txstorm.wire.kryo cimport _writing as writing
from txstorm.wire.kryo._dialect cimport Dialect
from txstorm.wire.kryo._input cimport Input, new_input
from txstorm.wire.kryo._output cimport Output, new_output

cdef int64_t _LARGEST_INT, _LARGEST_UNSIGNED

@cython.final
cdef class Kryo:
    cdef readonly object storm
    cdef Dialect _dialect

    @cython.locals(output=Output)
    cpdef bytes dumps(self, value)

    cpdef loads(self, data)

    @cython.locals(output=Output)
    cpdef bytes dump_tuple(self, task, stream, anchors, values)

    @cython.locals(source=Input, count=int64_t, _=int64_t)
    cpdef tuple load_tuple(self, data)

cdef int64_t _whole(number) except? -1
cdef _write_id(Output output, int64_t number)
