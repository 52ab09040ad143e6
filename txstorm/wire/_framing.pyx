"""The compiled twin of `_framing.py`, which documents these functions."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.list cimport PyList_SET_ITEM
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_CLEAR, Py_DECREF, Py_INCREF, Py_XDECREF
from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from txstorm.wire.message import TaskMessage, check_message

COMPILED = True
LARGE_PAYLOAD = LARGE

cdef enum:
    MIN_TASK = -1
    MAX_TASK = 32767
    END_OF_BATCH = -201
    HEADER = 6
    LARGE = 4096
    FIRST_ROOM = 400
    MOST_ROOM_AT_ONCE = 1 << 20

cdef extern from "structmember.h":
    ctypedef struct PyMemberDef:
        Py_ssize_t offset
    ctypedef struct PyMemberDescrObject:
        PyMemberDef *d_member

cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject *, Py_ssize_t)
    Py_ssize_t Py_REFCNT(PyObject *)
    PyObject *new_bytes "PyBytes_FromStringAndSize"(char *, Py_ssize_t) except NULL
    int _PyBytes_Resize(PyObject **, Py_ssize_t) except -1

# Finding a message's two slots by name would be much of the cost of packing or unpacking it.
cdef object message_type = TaskMessage
cdef Py_ssize_t TASK = offset_of(TaskMessage.task), PAYLOAD = offset_of(TaskMessage.message)


cdef Py_ssize_t offset_of(member) noexcept:
    return (<PyMemberDescrObject *>member).d_member.offset


cdef inline PyObject **slot(message, Py_ssize_t offset) noexcept:
    return <PyObject **>(<char *><PyObject *>message + offset)


cdef inline object read_slot(message, Py_ssize_t offset):
    if slot(message, offset)[0] == NULL:
        raise AttributeError("the message is incomplete")
    return <object>slot(message, offset)[0]


cdef inline void fill_slot(message, Py_ssize_t offset, value) noexcept:
    cdef PyObject *before = slot(message, offset)[0]
    Py_INCREF(value)
    slot(message, offset)[0] = <PyObject *>value
    Py_XDECREF(before)


cdef inline int16_t read_code(const uint8_t *frame) noexcept:
    return <int16_t>(frame[0] << 8 | frame[1])


cdef inline int32_t read_length(const uint8_t *frame) noexcept:
    return <int32_t>(<uint32_t>frame[2] << 24 | frame[3] << 16 | frame[4] << 8 | frame[5])


cdef inline void write_header(uint8_t *frame, long task, Py_ssize_t length) noexcept:
    frame[0] = <uint8_t>(task >> 8)
    frame[1] = <uint8_t>task
    frame[2] = <uint8_t>(length >> 24)
    frame[3] = <uint8_t>(length >> 16)
    frame[4] = <uint8_t>(length >> 8)
    frame[5] = <uint8_t>length


def pack(messages, Py_ssize_t max_payload, Py_ssize_t enough):
    cdef Py_ssize_t size = 0, count = 0, used = 0, room = 0, length, copied
    cdef long number
    cdef int overflow = 0
    cdef bint is_large
    cdef uint8_t *frame
    cdef PyObject *piece = NULL  # Only its sole owner may resize it.
    cdef list pieces = []
    try:
        for each in messages:
            if type(each) is message_type:
                task, payload = read_slot(each, TASK), read_slot(each, PAYLOAD)
            else:
                task, payload = each.task, each.message
            if not (
                type(task) is int
                and type(payload) is bytes
                and MIN_TASK <= (number := PyLong_AsLongAndOverflow(task, &overflow)) <= MAX_TASK
                and not overflow
                and PyBytes_GET_SIZE(payload) <= max_payload
            ):
                check_message(task, payload, max_payload)
                number = task
            length = PyBytes_GET_SIZE(payload)
            is_large = length >= LARGE and type(payload) is bytes
            copied = HEADER if is_large else HEADER + length
            if used + copied > room:
                room = used + copied + (0 if is_large else spare_room(used, enough - size))
                resize(&piece, room)
            frame = <uint8_t *>PyBytes_AS_STRING(<object>piece) + used
            write_header(frame, number, length)
            used += copied
            if is_large:
                finish(&piece, used, pieces)
                pieces.append(payload)
                used = room = 0
            else:
                memcpy(frame + HEADER, PyBytes_AS_STRING(payload), length)
            size += HEADER + length
            count += 1
            if size >= enough:
                break
        if used:
            finish(&piece, used, pieces)
        return pieces, size, count
    finally:
        Py_XDECREF(piece)


cdef inline Py_ssize_t spare_room(Py_ssize_t used, Py_ssize_t most) noexcept:
    """A piece grows steeply, since growing may copy it, but not past the end of its batch."""
    return min(most, max(FIRST_ROOM, min(31 * used, MOST_ROOM_AT_ONCE), used))


cdef int resize(PyObject **piece, Py_ssize_t size) except -1:
    if piece[0] != NULL:
        return _PyBytes_Resize(piece, size)
    piece[0] = new_bytes(NULL, size)
    return 0


cdef int finish(PyObject **piece, Py_ssize_t size, list pieces) except -1:
    resize(piece, size)
    pieces.append(<object>piece[0])
    Py_CLEAR(piece[0])
    return 0


def scan(data, Py_ssize_t offset, Py_ssize_t enough, Py_ssize_t max_payload):
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    cdef const uint8_t *start = <uint8_t *>view.buf
    cdef Py_ssize_t size = view.len, count = 0, length
    cdef int16_t code
    while 0 <= offset < enough and size - offset >= 2:
        code = read_code(start + offset)
        if code == END_OF_BATCH:
            offset += 2
            continue
        if code < MIN_TASK or size - offset < HEADER:
            break
        length = read_length(start + offset)
        if not 0 <= length <= max_payload or length > size - offset - HEADER:
            break
        offset += HEADER + length
        count += 1
    PyBuffer_Release(&view)
    return offset, count


@cython.final
@cython.no_gc
cdef class unpack:
    cdef object _pieces, _last, _before_last
    cdef Py_buffer _view
    cdef Py_ssize_t _offset

    def __cinit__(self, pieces):
        self._pieces = iter(pieces)

    def __dealloc__(self):
        PyBuffer_Release(&self._view)

    def __iter__(self):
        return self

    def __next__(self):
        cdef int16_t task
        payload = self._next_payload(&task)
        if payload is None:
            raise StopIteration
        message = self._blank_message()
        fill_slot(message, TASK, task)
        fill_slot(message, PAYLOAD, payload)
        return message

    cdef inline _next_payload(self, int16_t *task):
        """Return None after the last."""
        cdef const uint8_t *frame
        cdef Py_ssize_t room, length
        while True:
            room = self._view.len - self._offset - HEADER
            if room >= 0:
                frame = <uint8_t *>self._view.buf + self._offset
                task[0], length = read_code(frame), read_length(frame)
                if task[0] >= MIN_TASK and 0 <= length <= room:
                    self._offset += HEADER + length
                    return PyBytes_FromStringAndSize(<char *>frame + HEADER, length)
                if task[0] == END_OF_BATCH:
                    self._offset += 2
                    continue
            piece = next(self._pieces, None)
            if piece is None:
                return None
            if room == 0 and task[0] >= MIN_TASK:
                self._offset += HEADER
                return bytes(piece)
            self._open(piece)

    cdef _open(self, piece):
        PyBuffer_Release(&self._view)
        self._view.len = self._offset = 0
        PyObject_GetBuffer(piece, &self._view, PyBUF_SIMPLE)

    cdef inline _blank_message(self):
        """As `zip` does with its tuples, use again a message that nothing else refers to."""
        if Py_REFCNT(<PyObject *>self._before_last) != 1:
            self._before_last = PyType_GenericAlloc(<PyTypeObject *>message_type, 0)
        self._last, self._before_last = self._before_last, self._last
        return self._last


def columns(pieces, Py_ssize_t count):
    cdef unpack messages = unpack(pieces)
    cdef list tasks = [None] * count, payloads = [None] * count
    cdef Py_ssize_t index
    cdef int16_t task
    for index in range(count):
        payload = messages._next_payload(&task)
        if payload is None:
            return tasks[:index], payloads[:index]
        replace(tasks, index, task)
        replace(payloads, index, payload)
    return tasks, payloads


cdef inline void replace(list items, Py_ssize_t index, item) noexcept:
    """Put `item` where a None is. This is much quicker than Cython's own assignment."""
    Py_INCREF(item)
    PyList_SET_ITEM(items, index, item)
    Py_DECREF(None)
