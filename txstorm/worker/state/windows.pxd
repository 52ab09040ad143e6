cimport cython
from txstorm.topology.event_time cimport TimeField
from txstorm.topology.tuples cimport Tuple
from txstorm.wire.native.values cimport is_scalar
from txstorm.worker.state.table cimport Table
from txstorm.worker.state.timers cimport TimerQueue

cdef double _SECOND

cdef class Windows:
    cdef readonly TimerQueue queue
    cdef readonly double early_at
    cdef object _bolt, _state, _kind, _latest, _early_secs, _window
    cdef dict _fields, _key_getters
    cdef set _changed
    cdef bint _may_be_late

    @cython.locals(field=TimeField, micros=cython.longlong, watermark=cython.longlong)
    cpdef _take(self, Tuple tup)

    cdef _check_key(self, key)
    cdef _copy(self, value)
    cdef _add(self, key, long long micros, Py_ssize_t form, Tuple tup)

cdef class _FixedWindows(Windows):
    cdef Table _accumulators, _forms, _open
    cdef long long _length, _every, _first_end, _last_end
    cdef object _shared_end, _shared_at

    @cython.locals(accumulators=Table, every=cython.longlong, end=cython.longlong)
    cdef _add(self, key, long long micros, Py_ssize_t form, Tuple tup)

cdef class _PanedWindows(_FixedWindows):
    cdef object _pane

    cdef _add(self, key, long long micros, Py_ssize_t form, Tuple tup)

cdef class _ListedWindows(Windows):
    cdef Table _entries
    cdef dict _queued

cdef class _Sessions(_ListedWindows):
    cdef _add(self, key, long long micros, Py_ssize_t form, Tuple tup)

cdef class _CountWindows(_ListedWindows):
    cdef _add(self, key, long long micros, Py_ssize_t form, Tuple tup)
