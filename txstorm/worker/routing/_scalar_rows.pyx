# cython: boundscheck=False, wraparound=False
"""`Route.emit` in one pass, for the commonest row: scalars and dates, bound for one task.

If every subscriber is in this worker, it may also hold dicts and lists of those, which are then
measured and copied, and never packed.

A call from one compiled module to another cannot be inlined, and on the way from `Route.emit` to
a channel's page those calls cost more than the work. This does the same steps in one function.
It refuses nothing and never waits: any other row, and any full channel, is left to the route.
"""

from cpython.object cimport PyObject
from libc.stdint cimport uint8_t
from txstorm.wire.native._cells cimport (
    PACKED_HEADER, WIDE_CELL, cell_size, write_cell, write_reference
)
from txstorm.wire.native._output cimport flat_size, is_plain_moment
from txstorm.wire.native.values cimport is_scalar
from txstorm.worker._ids cimport random_id
from txstorm.worker.channels._tuple_queue cimport Entry, add_entry, cells_of, count_items, items_of
from txstorm.worker.channels.channel cimport Channel


cpdef list emit_row(Route route, row, Tuple parent, Py_ssize_t trees, direct_task, list overfilled):
    cdef bint has_containers = False
    cdef Py_ssize_t nbytes = size_of_row(route, row, trees, &has_containers)
    if nbytes == 0:
        return route.emit(row, parent, trees, direct_task, overfilled)
    own = copy_containers(row) if has_containers else row
    if trees > 1:
        nbytes -= route.size_of_shared_roots(parent, trees)
    cdef list tasks = route.fixed_tasks
    if tasks is None or direct_task is not None:
        tasks = route.choose(row, direct_task)
    if len(tasks) != 1 or not add_if_room(route, tasks[0], own, nbytes, parent):
        packed = route.pack(own) if has_containers else row
        route.send(tasks, row, packed, nbytes, parent, overfilled)
    return tasks


cdef inline Py_ssize_t size_of_row(
    Route route, row, Py_ssize_t trees, bint *has_containers
) except -1:
    """As `Route.size_of`, or 0 if the route has anything to pack, refuse or intercept."""
    if type(row) is not tuple and type(row) is not list:
        return 0
    if route.intercept is not None or route._rules.always_serialize:
        return 0
    cdef Py_ssize_t index, size, nbytes = route.tuple_bytes + route.tree_bytes * trees
    for index in range(route.stream.width):
        if count_items(<PyObject *>row) != route.stream.width:  # `size_of` may let others run.
            return 0
        value = <object>items_of(<PyObject *>row)[index]
        if type(value) is str or type(value) is int or type(value) is float:
            nbytes += route._rules.size_of(value)
        elif not route._rules.is_native:
            return 0
        elif is_scalar(value) or is_plain_moment(value):
            nbytes += route._rules.size_of(value)
        else:
            size = flat_size(value) if route.stays_local else 0
            if size == 0:
                return 0
            nbytes += PACKED_HEADER + size
            has_containers[0] = True
    return nbytes if route.stream.width and nbytes <= route._max_bytes else 0


cdef list copy_containers(row):
    cdef list own = list(row)
    cdef Py_ssize_t index
    for index in range(len(own)):
        value = own[index]
        if type(value) is dict:
            own[index] = (<dict>value).copy()
        elif type(value) is list:
            own[index] = (<list>value)[:]
    return own


cdef inline bint add_if_room(
    Route route, Py_ssize_t task, row, Py_ssize_t nbytes, Tuple parent
) except -1:
    """As `Route.send`. No Python code runs before the wake, so the GIL keeps others out."""
    cdef Channel channel = <Channel>route._channel_at[task]
    cdef Py_ssize_t index, width = route.stream.width
    if channel.added - channel.taken >= channel._full_at or channel.nbytes >= channel.max_bytes:
        return False
    if count_items(<PyObject *>row) != width:
        return False
    cdef PyObject **items = items_of(<PyObject *>row)
    cdef bint is_tracked = parent is not None and parent.root != 0
    cdef bint has_more_roots = is_tracked and parent.more_roots is not None
    cdef Py_ssize_t size = WIDE_CELL if has_more_roots else 0
    for index in range(width):
        size += cell_size(<object>items[index])
    cdef Entry *entry = add_entry(channel._tuples, route.stream, size)
    entry.nbytes, entry.task, entry.has_more_roots = nbytes, route._task, has_more_roots
    entry.root = entry.edge = 0
    if is_tracked:
        entry.root, entry.edge = parent.root, random_id()
        parent.children ^= entry.edge
    cdef uint8_t *cell = cells_of(entry)
    for index in range(width):
        cell = write_cell(cell, <object>items[index])
    if has_more_roots:
        write_reference(cell, parent.more_roots)
    channel.added += 1
    channel.nbytes += nbytes
    route.emitted += 1
    route.transferred += 1
    if channel._waker._armed:
        channel._waker.wake()
    return True
