cimport cython
from txstorm.topology.tuples cimport Tuple
from txstorm.worker.tasks.bolt cimport BoltTask

@cython.locals(tup=Tuple, total=cython.longlong)
cdef long long _size_of(list tups) except -1

cdef class BatchingTask(BoltTask):
    cdef public object on_close
    cdef readonly object waiting
    cdef readonly double due_at
    cdef double _wait
    cdef object _clock
    cdef dict _open
    cdef long long _open_count, _open_bytes, _closed_count, _closed_bytes, _max_bytes
    cdef Tuple _last_held
    cdef bint _outlasts_timeout

    @cython.locals(tups=list)
    cpdef hold(self, key, Tuple tup)

    cpdef end(self, Tuple tup, Py_ssize_t among)
    cdef inline bint _is_too_much(self, long long count, long long nbytes) except -1
    cpdef ack_batch(self, list tups)
