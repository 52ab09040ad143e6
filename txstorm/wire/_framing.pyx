"""The compiled twin of `_framing.py`, which documents these functions."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from txstorm.wire.message import TaskMessage, check_message

COMPILED = True

cdef enum:
    MIN_TASK = -1
    MAX_TASK = 32767
    END_OF_BATCH = -201
    HEADER = 6
    MOST_EXPECTED = 2 << 20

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
# A batch is packed in one pass, into room for a little more than the last one took.
cdef Py_ssize_t expected_size = HEADER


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


def pack(messages, Py_ssize_t max_payload):
    global expected_size
    cdef Py_ssize_t size = 0, count = 0, room = expected_size, length
    cdef long number
    cdef int overflow = 0
    cdef uint8_t *frame
    cdef PyObject *frames = new_bytes(NULL, room)  # Only its sole owner may resize it.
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
            if size + HEADER + length > room:
                room = 2 * size + HEADER + length
                _PyBytes_Resize(&frames, room)
            frame = <uint8_t *>PyBytes_AS_STRING(<object>frames) + size
            write_header(frame, number, length)
            memcpy(frame + HEADER, PyBytes_AS_STRING(payload), length)
            size += HEADER + length
            count += 1
        _PyBytes_Resize(&frames, size)
        expected_size = min(size + size // 8 + HEADER, MOST_EXPECTED)
        return <object>frames, count
    finally:
        Py_XDECREF(frames)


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
        cdef const uint8_t *frame
        cdef Py_ssize_t room, length
        cdef int16_t code
        while True:
            room = self._view.len - self._offset - HEADER
            if room >= 0:
                frame = <uint8_t *>self._view.buf + self._offset
                code, length = read_code(frame), read_length(frame)
                if code >= MIN_TASK and 0 <= length <= room:
                    break
                if code == END_OF_BATCH:
                    self._offset += 2
                    continue
            self._open(next(self._pieces))
        self._offset += HEADER + length
        message = self._blank_message()
        fill_slot(message, TASK, code)
        fill_slot(message, PAYLOAD, PyBytes_FromStringAndSize(<char *>frame + HEADER, length))
        return message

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
