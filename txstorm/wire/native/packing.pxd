cimport cython
from txstorm.wire.native._input cimport Reader
from txstorm.wire.native._output cimport Output, Packed, is_plain_moment, new_output

cdef int _BIG_INT, _TUPLE, _SET, _DATETIME, _DECIMAL, _UUID, _FROZENSET, _DATE, _TIME, _TIMEDELTA
cdef int _SURROGATE_TEXT, _INSTANCE, _DEEPEST
cdef Py_ssize_t _LARGEST, _LEAF_BYTES
cdef object UTC, date, datetime, time, timedelta, timezone, Decimal, UUID
cdef object _MICROSECOND, _UTC_STATE
cdef dict _RESTORERS

@cython.final
cdef class Packer:
    cdef readonly dict value_types
    cdef dict _named
    cdef Reader _reader
    cdef bint _keep_unlisted

    cpdef unpack(self, data)

    @cython.locals(output=Output)
    cpdef Packed prepare(self, value, Py_ssize_t limit)

    cdef inline int _write(self, Output output, value, int depth) except -1

    @cython.locals(code=int, start=Py_ssize_t)
    cdef _write_other(self, Output output, value, int depth)

    @cython.locals(count=Py_ssize_t, index=Py_ssize_t)
    cdef _write_array(self, Output output, list items, int depth)

    cdef _write_map(self, Output output, dict entries, int depth)

    @cython.locals(start=Py_ssize_t, items=Py_ssize_t, unshared=Py_ssize_t)
    cdef _write_state(self, Output output, int code, state)

    @cython.locals(start=Py_ssize_t)
    cdef _write_instance(self, Output output, listed, value, int depth)

cdef int _deeper(int depth) except -1
cpdef Py_ssize_t leaf_size(value) except -1
cpdef bint keeps_zone(zone) except -1
cdef list _time_state(Output output, value)
cdef _zone_state(Output output, value)
cdef _find_zone(state)
