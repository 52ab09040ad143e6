"""The compiled twin of `tuples.py`. Only a `.pyx` can ask for a free list and no collector."""

cimport cython

from txstorm.wire.kryo._errors import refuse_numbers, refuse_values


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class KryoTuple:
    """The `values` that `task` emitted on its `stream`, and the `anchors` of its trees."""

    def __init__(self, task, stream, anchors, values):
        if not isinstance(values, (list, tuple)):
            raise refuse_values(values)
        self.values = list(values)
        try:
            self.task, self.stream = whole(task), whole(stream)
            for root, edge in anchors.items():
                self.anchor(whole(root), whole(edge))
        except (OverflowError, TypeError, AttributeError):
            raise refuse_numbers() from None

    cdef int anchor(self, int64_t root, int64_t edge) except -1:
        if not self.is_anchored or root == self.root:
            self.is_anchored, self.root, self.edge = True, root, edge
        elif self.more_anchors is None:
            self.more_anchors = {root: edge}
        else:
            self.more_anchors[root] = edge
        return 0

    @property
    def anchors(self):
        return {self.root: self.edge, **(self.more_anchors or {})} if self.is_anchored else {}

    def __eq__(self, other):
        if type(other) is not KryoTuple:
            return NotImplemented
        cdef KryoTuple that = <KryoTuple>other
        return (
            self.task == that.task
            and self.stream == that.stream
            and same_anchors(self, that)
            and self.values == that.values
        )

    def __reduce__(self):
        return KryoTuple, (self.task, self.stream, self.anchors, self.values)

    def __repr__(self):
        return f"KryoTuple({self.task}, {self.stream}, {self.anchors}, {self.values!r})"


cdef object whole(number):
    if not isinstance(number, int):  # A float would be cut down to one in silence.
        raise TypeError
    return number


cdef bint same_anchors(KryoTuple one, KryoTuple other) except -1:
    if one.more_anchors is not None or other.more_anchors is not None:
        return one.anchors == other.anchors
    if one.is_anchored != other.is_anchored:
        return False
    return one.root == other.root and one.edge == other.edge


cpdef KryoTuple new_kryo_tuple(int32_t task, int32_t stream, values):
    cdef KryoTuple tup = KryoTuple.__new__(KryoTuple)
    tup.task = task
    tup.stream = stream
    tup.values = values
    return tup
