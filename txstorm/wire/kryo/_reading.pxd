cimport cython
cimport txstorm.wire.kryo._kinds as kinds
cimport txstorm.wire.kryo._inline_memory as memory
from libc.stdint cimport int64_t
from txstorm.wire.kryo._input cimport Input

cdef object _new_float, _Integer
cdef int64_t _ITEMS_ON_TRUST

@cython.locals(kind=int)
cpdef read_object(Input source)

@cython.locals(kind=int)
cdef inline _read_key(Input source)

cpdef list read_items(Input source)

@cython.locals(tag=int64_t, class_id=int64_t)
cdef inline int _read_kind(Input source) except -3

@cython.locals(size=int64_t)
cdef _read_body(Input source, int kind, bint nullable)

cdef inline _read_primitive(Input source, int kind)
cdef _read_container(Input source, int kind, bint nullable)

@cython.locals(first=int, count=int64_t, kind=int)
cdef list _read_items_or_null(Input source)

@cython.locals(index=int64_t, items=list)
cdef list _read_list(Input source, int64_t count, int kind, bint nullable)

cdef _allow_free_items(Input source, int64_t count)

@cython.locals(count=int64_t, index=int64_t, entries=dict)
cdef dict _read_map(Input source)

cdef set _as_set(Input source, list items)
cdef _as_key(Input source, value)
cdef _read_registered(Input source, int kind, bint nullable)
