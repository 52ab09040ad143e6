cimport cython
from txstorm.topology.event_time cimport TimeField

cdef class SpoutClock:
    cdef readonly object options, late, given
    cdef object _name, _wall_clock

    @cython.locals(
        field=TimeField, index=Py_ssize_t, delay=cython.longlong, micros=cython.longlong,
        least=cython.longlong, highest=cython.longlong, latest=cython.longlong,
    )
    cpdef dict judge(self, clock, rows)
