"""The compiled twin of `tuples.py`. Only a `.pyx` can ask for a free list and no collector."""

cimport cython
from cpython.mem cimport PyMem_Malloc
from cpython.object cimport PyObject, PyTypeObject
from cpython.type cimport PyType_Modified

from types import GenericAlias, MemberDescriptorType

cdef extern from "structmember.h":
    """
    #define FIRST_ITEM offsetof(PyTupleObject, ob_item)
    #define class_dict(kind) Py_NewRef(((PyTypeObject *)(kind))->tp_dict)
    """
    ctypedef struct PyMemberDef:
        const char *name
        int type
        Py_ssize_t offset
        int flags
        const char *doc
    const int READONLY, T_OBJECT_EX
    const Py_ssize_t FIRST_ITEM
    dict class_dict(kind)
    object PyDescr_NewMember(PyTypeObject *kind, PyMemberDef *member)

cdef long long _last_id = 0


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Tuple:
    """What a bolt's `process` receives: `values`, from `component`, `stream` and `task`."""

    def __init__(self):
        raise TypeError("only a worker makes a Tuple")

    @classmethod
    def __class_getitem__(cls, values):
        return GenericAlias(cls, values)

    def __reduce__(self):
        raise TypeError("a Tuple cannot be copied or pickled: use its values")

    @property
    def component(self):
        return self.origin.component

    @property
    def stream(self):
        return self.origin.name

    @property
    def id(self):
        global _last_id
        if not self._id:
            self._id = _last_id = _last_id + 1
        return self._id

    cpdef join_tree(self, long long root, long long edge, more_roots=None):
        self.root, self.edge, self.more_roots = root, edge, more_roots

    cpdef watch(self, let_go):
        self._let_go = let_go

    def __dealloc__(self):
        cdef Tuple copy
        if self._let_go is not None and not self.settled:
            copy = new_tuple(self.origin, self.task, self.values, self.nbytes)
            copy.root, copy.edge, copy.children = self.root, self.edge, self.children
            copy.more_roots = self.more_roots
            self._let_go.append(copy)

    def __repr__(self):
        return (
            f"Tuple(component={self.component!r}, stream={self.stream!r}, task={self.task}, "
            f"values={self.values!r})"
        )


cpdef Tuple new_tuple(OutputStream origin, int task, values, Py_ssize_t nbytes):
    cdef Tuple tup = Tuple.__new__(Tuple)
    tup.origin = origin
    tup.task = task
    tup.values = values
    tup.nbytes = nbytes
    return tup


def read_as_slots(values_type):
    for index, field in enumerate(values_type._fields):
        add_slot(values_type, field, FIRST_ITEM + index * sizeof(PyObject *))


cdef dict _slot_names = {}  # A slot points into its name for ever.


cdef add_slot(kind, str name, Py_ssize_t offset):
    if type(class_dict(kind)[name]) is MemberDescriptorType:
        return
    cdef bytes encoded = _slot_names.setdefault(name, name.encode())
    cdef PyMemberDef *member = <PyMemberDef *>PyMem_Malloc(sizeof(PyMemberDef))
    if member == NULL:
        raise MemoryError
    member.name, member.doc = encoded, NULL
    member.type, member.offset, member.flags = T_OBJECT_EX, offset, READONLY
    class_dict(kind)[name] = PyDescr_NewMember(<PyTypeObject *>kind, member)
    PyType_Modified(kind)


cdef Tuple _probe = Tuple.__new__(Tuple)
# Cython gives no address for an object's field. `values` comes just before `nbytes`.
add_slot(Tuple, "values", <char *>&_probe.nbytes - <char *><PyObject *>_probe - sizeof(PyObject *))
