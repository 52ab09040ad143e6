cimport cython
from txstorm.topology.hashing cimport java_hash
from txstorm.topology.streams cimport OutputStream
from txstorm.topology.tuples cimport Tuple, new_tuple
from txstorm.wire.kryo._kryo cimport Kryo
from txstorm.wire.kryo.tuples cimport KryoTuple, new_kryo_tuple
from txstorm.wire.native._output cimport Packed
from txstorm.wire.native.values cimport is_scalar
from txstorm.worker.channels.channel cimport Channel
from txstorm.worker.value_rules cimport ValueRules

cdef Py_ssize_t _HEADER, _SHORT_TEXT
cdef object _SMALLEST_LONG, _LARGEST_LONG

@cython.locals(total=Py_ssize_t)
cdef Py_ssize_t _pointer_bytes(values) except -1

cdef bint _is_long(value) except -1

cdef class JavaValueRules(ValueRules):
    cdef set _registered
    cdef Kryo _kryo

    cdef bint needs_packing(self, value) noexcept

    @cython.locals(packed=Packed)
    cpdef pack(self, value, Py_ssize_t limit, bint stays_local=*)

    @cython.locals(packed=Packed)
    cpdef Py_ssize_t size_of(self, value) except -1

    @cython.locals(packed=Packed)
    cdef _hand_over(self, value, bint is_local)
    cpdef long long hash(self, value) except -1

@cython.final
cdef class TupleCodec:
    cdef Kryo _kryo
    cdef object _layout, _settings
    cdef readonly bint compresses

    @cython.locals(_=Py_ssize_t)
    cpdef list empty(self, Channel channel)

    @cython.locals(stream=OutputStream, sent=KryoTuple)
    cdef bytes _encode(self, Tuple tup)

    @cython.locals(sent=KryoTuple, streams=dict, stream=OutputStream, values=list, tup=Tuple)
    cpdef Tuple decode(self, payload, dict sources)

@cython.locals(tup=Tuple)
cdef Tuple _as_ack(OutputStream stream, int task, list values, Py_ssize_t nbytes)
