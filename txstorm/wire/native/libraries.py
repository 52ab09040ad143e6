"""The states of numpy's and Arrow's values. Neither is imported until one of its values is met."""

import sys
from functools import lru_cache
from math import prod
from struct import unpack_from
from typing import Any

from txstorm.wire.native.values import UnsendableValue, ValueTooLarge

_ARRAY, _SCALAR, _RECORD_BATCH = 12, 13, 14
_SAFE_ARROW = 15  # Before 14.0.1, reading a batch could unpickle.
_MAX_DIMENSIONS = 64  # numpy's own limit.


def is_numpy(kind: type) -> bool:
    """Whether it is the class of arrays or of a scalar, and no subclass."""
    numpy = sys.modules.get("numpy")
    if numpy is None or kind.__module__ != "numpy":
        return False
    return kind is numpy.ndarray or (issubclass(kind, numpy.generic) and kind is not numpy.record)


def is_record_batch(kind: type) -> bool:
    return kind is getattr(sys.modules.get("pyarrow"), "RecordBatch", None)


def split(value: Any, limit: int) -> tuple[int, Any, bool] | None:
    """The value's extension code, its state, and whether it is mutable. None if it is neither's."""
    if is_record_batch(type(value)):
        return _RECORD_BATCH, _write_batch(value, limit), True  # It may be a view of an array.
    if not is_numpy(type(value)):
        return None
    dtype = value.dtype
    if dtype.hasobject:
        raise UnsendableValue(
            f"numpy data of dtype {dtype}, which refers to Python objects: "
            "use tolist(), or astype() with a dtype of fixed size"
        )
    if isinstance(value, str | bytes):
        return _SCALAR, [dtype.kind, _plain_text(value)], False
    if value.nbytes > limit:  # A broadcast array may be far larger than its memory.
        raise ValueTooLarge(limit)
    numpy = sys.modules["numpy"]
    described = _describe(dtype, dtype.type)
    if dtype.names is None:
        data = value.tobytes()
    else:  # The gaps in a view of some fields hold the other fields.
        cleared = numpy.zeros(value.shape, dtype)
        cleared[...] = value
        data = bytes(cleared.reshape(-1).view("u1")) if value.nbytes else b""
    if type(value) is numpy.ndarray:
        return _ARRAY, [described, list(value.shape), data], True
    return _SCALAR, [described, data], dtype.kind == "V"


def join(code: int, state: Any) -> Any:
    """Reverse `split`."""
    if code == _ARRAY:
        return _make_array(*state)
    if code == _SCALAR:
        described, data = state
        if (described, type(data)) in (("U", str), ("S", bytes)):  # A number would be a length.
            return _make_dtype(described).type(data)
        return _make_array(described, [], data)[()]
    if code == _RECORD_BATCH:
        return _read_batch(state)
    raise ValueError(f"unknown extension {code}")


def key(value: Any) -> Any:
    """A plainer value for a grouping to go by. Equal values have equal ones."""
    if is_record_batch(type(value)):  # Other columns may hold what Python has no type for.
        types = sys.modules["pyarrow"].types
        tests = types.is_integer, types.is_string, types.is_large_string
        telling = [each for each in value.columns if any(test(each.type) for test in tests)]
        return [value.num_rows, *(column.to_pylist() for column in telling)]
    dtype = value.dtype
    if dtype.names is not None:
        return [value[name] for name in dtype.names]
    if type(value).__name__ == "ndarray":
        return list(value.flat) if value.shape else value[()]
    if dtype.kind == "c":
        return [value.real, value.imag] if value.imag else value.real
    if dtype.kind == "m" and dtype.str.endswith(("Y]", "M]")):  # They have no length in seconds.
        return int(value.astype("m8[M]").astype("i8"))
    if dtype.kind in "mM":
        return int(value.astype(f"{dtype.kind}8[us]").astype("i8"))
    if dtype.kind == "f":  # A longdouble's `item` is itself.
        return int(value) if value.is_integer() else float(value)
    return _plain_text(value) if dtype.kind in "US" else value.item()


def _plain_text(value: Any) -> str | bytes:
    """`item` and `tobytes` would change the trailing zeros."""
    return str.__str__(value) if isinstance(value, str) else bytes(memoryview(value))


@lru_cache(maxsize=256)
def _describe(dtype: Any, scalar_type: type) -> Any:
    """`scalar_type` keeps apart, in the cache, equal dtypes such as int64 and longlong."""
    if dtype.subdtype is not None:
        return [_describe(dtype.base, dtype.base.type), list(dtype.shape)]
    if dtype.names is not None and dtype.kind == "V":
        fields = [dtype.fields[name] for name in dtype.names]
        return {
            "names": list(dtype.names),
            "formats": [_describe(field[0], field[0].type) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [field[2] if len(field) > 2 else None for field in fields],
            "itemsize": dtype.itemsize,
        }
    if dtype.isbuiltin == 2 or dtype.names or _make_dtype(dtype.str) != dtype:
        raise UnsendableValue(f"numpy data of dtype {dtype}: use astype() with one of numpy's own")
    is_alias = _make_dtype(dtype.str).type is not scalar_type and dtype.char in "qQ"
    return dtype.str[0] + dtype.char if is_alias else dtype.str


def _make_dtype(described: Any) -> Any:
    import numpy

    if type(described) is list:
        return numpy.dtype((_make_dtype(described[0]), tuple(described[1])))
    if type(described) is dict:
        return numpy.dtype(described | {"formats": list(map(_make_dtype, described["formats"]))})
    return numpy.dtype(described)


def _make_array(described: Any, shape: list[int], data: bytes) -> Any:
    dtype = _make_dtype(described)
    if dtype.hasobject:  # The bytes would be taken for pointers.
        raise ValueError("an array of objects")
    if len(shape) > _MAX_DIMENSIONS:
        raise ValueError("an array of too many dimensions")
    if type(data) is not bytes or len(data) != prod(map(int, shape)) * dtype.itemsize:
        raise ValueError("an array whose bytes do not fit its shape")
    return sys.modules["numpy"].ndarray(shape, dtype, bytearray(data))


def _write_batch(batch: Any, limit: int) -> bytes:
    arrow = sys.modules["pyarrow"]
    if _is_unsafe(arrow):
        raise UnsendableValue(f"a RecordBatch, which needs pyarrow {_SAFE_ARROW} or later")
    if arrow.ipc.get_record_batch_size(batch) > limit:
        raise ValueTooLarge(limit)
    try:
        batch.validate(full=True)  # As a receiver will, which could only drop the tuple.
    except arrow.ArrowInvalid as error:
        raise UnsendableValue(f"a RecordBatch that is not valid: {error}") from None
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def _read_batch(data: bytes) -> Any:
    import pyarrow

    if _is_unsafe(pyarrow):
        raise ValueError(f"a RecordBatch needs pyarrow {_SAFE_ARROW} or later")
    # Given text, the reader would open the file of that name.
    buffer = pyarrow.py_buffer(data)
    if any(map(_may_be_compressed, pyarrow.ipc.MessageReader.open_stream(buffer))):
        raise ValueError("a compressed RecordBatch, which could fill the memory")
    batch = pyarrow.ipc.open_stream(buffer).read_next_batch()
    batch.validate(full=True)  # Arrow trusts a batch's offsets.
    return batch


def _may_be_compressed(message: Any) -> bool:
    """pyarrow does not say, so look at the message's tables, which are in Arrow's Message.fbs."""
    data = message.metadata.to_pybytes()

    def follow(table: int, field: int) -> int:
        """Where a FlatBuffers table's field points, or 0 if the table lacks the field."""
        vtable, entry = table - unpack_from("<i", data, table)[0], 4 + 2 * field
        is_listed = entry < unpack_from("<H", data, vtable)[0]
        offset = is_listed and unpack_from("<H", data, vtable + entry)[0]
        return int(offset and table + offset + unpack_from("<I", data, table + offset)[0])

    root = unpack_from("<I", data)[0]
    header, custom_metadata = follow(root, 2), follow(root, 4)  # The latter once named a codec.
    batch = follow(header, 1) if message.type == "dictionary" else header
    return message.type != "schema" and bool(custom_metadata or follow(batch, 3))


def _is_unsafe(arrow: Any) -> bool:
    return int(arrow.__version__.partition(".")[0]) < _SAFE_ARROW
