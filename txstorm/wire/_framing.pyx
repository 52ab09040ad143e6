"""The compiled twin of `_framing.py`, which documents these functions."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from txstorm.wire.message import TaskMessage, check_message

COMPILED = True

cdef enum:
    MIN_TASK = -1
    MAX_TASK = 32767
    END_OF_BATCH = -201
    HEADER = 6

cdef extern from "structmember.h":
    ctypedef struct PyMemberDef
    ctypedef struct PyMemberDescrObject:
        PyMemberDef *d_member
    object PyMember_GetOne(const char *instance, PyMemberDef *member)

cdef object message_type = TaskMessage
# Looking these two slots up by name for each message would be much of the cost of packing it.
cdef object task_slot = TaskMessage.task, payload_slot = TaskMessage.message


cdef inline object read_slot(instance, slot):
    return PyMember_GetOne(<const char *><void *>instance, (<PyMemberDescrObject *>slot).d_member)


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
    cdef list tasks = [], payloads = []
    cdef Py_ssize_t size = 0, length, index
    cdef int overflow = 0
    for each in messages:
        if type(each) is message_type:
            task, payload = read_slot(each, task_slot), read_slot(each, payload_slot)
        else:
            task, payload = each.task, each.message
        if not (
            type(task) is int
            and type(payload) is bytes
            and MIN_TASK <= PyLong_AsLongAndOverflow(task, &overflow) <= MAX_TASK
            and not overflow
            and PyBytes_GET_SIZE(payload) <= max_payload
        ):
            check_message(task, payload, max_payload)
        tasks.append(task)
        payloads.append(payload)
        size += HEADER + PyBytes_GET_SIZE(payload)

    frames = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t *frame = <uint8_t *>PyBytes_AS_STRING(frames)
    for index in range(len(tasks)):
        payload = payloads[index]
        length = PyBytes_GET_SIZE(payload)
        write_header(frame, tasks[index], length)
        memcpy(frame + HEADER, PyBytes_AS_STRING(payload), length)
        frame += HEADER + length
    return frames, len(tasks)


def scan(data, Py_ssize_t offset, Py_ssize_t enough, Py_ssize_t max_payload):
    cdef Py_ssize_t size = len(data), count = 0, length
    cdef const uint8_t *start = data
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
    return offset, count


def unpack(bytes data not None):
    cdef Py_ssize_t size = len(data), offset = 0, length
    cdef const uint8_t *start = data
    cdef int16_t code
    while size - offset >= HEADER:
        code = read_code(start + offset)
        if code == END_OF_BATCH:
            offset += 2
            continue
        length = read_length(start + offset)
        offset += HEADER
        if code < MIN_TASK or not 0 <= length <= size - offset:
            break
        yield message_type(code, PyBytes_FromStringAndSize(<char *>start + offset, length))
        offset += length
