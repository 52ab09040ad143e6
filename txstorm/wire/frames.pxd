cimport cython

cdef class MessageBuffer:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t _count, _enough, _open_size, _open_count
    cdef object _full
    cdef list _open

    cdef _append(self, pieces, Py_ssize_t size, Py_ssize_t count)
    cdef _cut(self)

cdef class MessageDecoder:
    cdef public bint authenticated
    cdef readonly Py_ssize_t skipped
    cdef Py_ssize_t _to_skip, _missing
    cdef object _max_payload
    cdef bytearray _buffer
    # It is public, so it keeps these abilities of a plain instance.
    cdef dict __dict__
    cdef object __weakref__

    cdef _batch_of(self, bytes data, Py_ssize_t start, Py_ssize_t end, Py_ssize_t count)
