cimport cython

@cython.locals(began=cython.double, lost=cython.double)
cpdef double now()
