cimport cython
cimport txstorm.wire.kryo._kinds as kinds

@cython.final
cdef class Dialect:
    cdef readonly object storm
    cdef readonly tuple release
    cdef readonly bint kryo5
    cdef readonly int longest_short_string, shift
    cdef readonly dict codecs, codec_kinds
    cdef public list listed_classes

    cpdef int id_of(self, int kind) noexcept
