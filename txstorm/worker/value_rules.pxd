cimport cython
from txstorm.topology.hashing cimport key_hash
from txstorm.wire.native._output cimport Packed, is_plain_moment, measure_flat, utf8_size
from txstorm.wire.native.packing cimport Packer, leaf_size
from txstorm.wire.native.values cimport are_scalars, is_scalar

cdef Py_ssize_t _HEADER, _LARGEST, _LONG_TEXT, _SHORT_LIST, _SHORT_TEXT

@cython.locals(items=list)
cdef bint _is_mostly_text(value) except -1

cdef class ValueRules:
    cdef readonly bint always_serialize
    cdef readonly Packer packer

    cdef bint needs_packing(self, value) noexcept
    cpdef pack(self, value, Py_ssize_t limit, bint stays_local=*)

    @cython.locals(bits=Py_ssize_t, packed=Packed, text=str)
    cpdef Py_ssize_t size_of(self, value) except -1

    @cython.locals(size=Py_ssize_t)
    cdef Py_ssize_t _size_of_list(self, list items) except -1

    @cython.locals(index=Py_ssize_t, copies=list)
    cpdef list hand_over(self, list values, bint is_local)

    @cython.locals(packed=Packed, entries=dict)
    cdef _hand_over(self, value, bint is_local)
    cdef _unpack(self, Packed packed)
    cpdef list copy(self, list values)
    cpdef detach(self, list values)
    cpdef long long hash(self, value) except -1
