cimport cython
from libc.stdint cimport int64_t
from txstorm.wire.kryo cimport _kinds as kinds
from txstorm.wire.kryo._input cimport Input

cdef object _new_int, _new_float

@cython.locals(kind=int)
cpdef read_object(Input source)

cpdef list read_items(Input source)

@cython.locals(tag=int64_t, class_id=int64_t)
cdef int _read_kind(Input source) except? -1

@cython.locals(size=int64_t)
cdef _read_body(Input source, int kind, bint nullable)

cdef _read_primitive(Input source, int kind)
cdef _read_container(Input source, int kind, bint nullable)

@cython.locals(first=int, count=int64_t, kind=int, nullable=bint, _=int64_t)
cdef list _read_items_or_null(Input source)

@cython.locals(_=int64_t)
cdef list _read_objects(Input source, int64_t count)

cdef _allow_free_items(Input source, int64_t count)

@cython.locals(count=int64_t, index=int64_t, entries=dict)
cdef dict _read_map(Input source)

cdef set _as_set(Input source, list items)
cdef _as_key(Input source, value)
cdef _read_registered(Input source, int kind, bint nullable)
