"""The compiled twin of `_framing.py`, which documents these functions."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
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
    cdef bytearray frames = bytearray()
    cdef Py_ssize_t size = 0, count = 0, length
    cdef long code
    cdef int overflow = 0
    cdef uint8_t *frame
    for each in messages:
        task, payload = each.task, each.message
        if type(task) is not int or type(payload) is not bytes:
            check_message(task, payload, max_payload)
        code = PyLong_AsLongAndOverflow(task, &overflow)
        length = PyBytes_GET_SIZE(payload)
        if overflow or not MIN_TASK <= code <= MAX_TASK or length > max_payload:
            check_message(task, payload, max_payload)
        if size + HEADER + length > len(frames):
            PyByteArray_Resize(frames, 2 * size + HEADER + length)
        frame = <uint8_t *>PyByteArray_AS_STRING(frames) + size
        write_header(frame, code, length)
        memcpy(frame + HEADER, PyBytes_AS_STRING(payload), length)
        size += HEADER + length
        count += 1
    return PyBytes_FromStringAndSize(PyByteArray_AS_STRING(frames), size), count


def scan(data, Py_ssize_t enough, Py_ssize_t max_payload):
    cdef Py_ssize_t size = len(data), offset = 0, count = 0, length
    cdef const uint8_t *start = data
    cdef int16_t code
    while offset < enough and size - offset >= 2:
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
    cdef list messages = []
    make = TaskMessage
    while size - offset >= HEADER:
        code = read_code(start + offset)
        if code == END_OF_BATCH:
            offset += 2
            continue
        length = read_length(start + offset)
        offset += HEADER
        if code < MIN_TASK or not 0 <= length <= size - offset:
            break
        messages.append(make(code, PyBytes_FromStringAndSize(<char *>start + offset, length)))
        offset += length
    return messages
