"""The forms that sinks give to values: as JSON, and as text. docs/guide/files.md lists them."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any

import msgspec

from txstorm.errors import CheckpointError

Rows = Sequence[Sequence[Any]]
UNENCODABLE = TypeError, ValueError, OverflowError, msgspec.EncodeError


def _simplify(value: Any) -> Any:
    """msgspec's hook for the classes that it does not know."""
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "to_pylist"):  # Arrow
        return value.to_pylist()
    if type(value).__module__ == "numpy":
        # `tolist` would make a bare number of a time in nanoseconds.
        simple = (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
        if type(simple) is not type(value):
            return simple
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


_encoder = msgspec.json.Encoder(enc_hook=_simplify)


def as_json(value: Any) -> bytes:
    return _encoder.encode(value)


def as_text(value: Any) -> str:
    """A value's JSON, without the quotes of a string. None is no text."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None:
        return ""
    if isinstance(value, float):
        return float.__repr__(value)  # JSON has no NaN or infinity.
    encoded = _encoder.encode(value)
    return msgspec.json.decode(encoded, type=str) if encoded[:1] == b'"' else encoded.decode()


def refusal(fields: Sequence[str], rows: Rows, error: Exception) -> CheckpointError:
    """The error to raise when `rows` could not be encoded. It names the field at fault."""
    culprit = "a row"
    for field, value in (pair for row in rows for pair in zip(fields, row, strict=False)):
        try:
            as_text(value).encode()
        except UNENCODABLE:
            culprit = f"the field {field!r}"
            break
    return CheckpointError(f"{culprit} cannot be written: {error}. Convert it before the sink")


class JsonEncoder:
    """Makes an object of each row. A value that has no form raises `CheckpointError`."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields = fields
        members = {f"field{index}": name for index, name in enumerate(fields)}
        self._record = msgspec.defstruct("Record", list(members), rename=members, gc=False)

    def encode(self, rows: Rows) -> list[bytes]:
        try:
            return list(map(_encoder.encode, starmap(self._record, rows)))
        except UNENCODABLE as error:
            raise refusal(self._fields, rows, error) from None

    def encode_lines(self, rows: Rows) -> bytes:
        try:
            return _encoder.encode_lines(list(starmap(self._record, rows)))
        except UNENCODABLE as error:
            raise refusal(self._fields, rows, error) from None
