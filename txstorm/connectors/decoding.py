"""Makes rows of JSON records, by the `fields` that a source was given."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import msgspec.inspect
from msgspec.structs import astuple

from txstorm.errors import TopologyError
from txstorm.topology.records import stream_fields

Fields = Sequence[str] | type
"""A list of names, or a class with an annotation for each."""
Row = tuple[Any, ...]


class Field(NamedTuple):
    key: str
    """Its name in a record. A msgspec `Struct` may give the stream's field another."""
    hint: Any = Any
    default: Callable[[], Any] | None = None
    """Makes the value for a record that lacks the field. None if it is required."""


def read_fields(fields: Fields) -> list[Field]:
    if not isinstance(fields, type):
        return [Field(name) for name in fields]
    declared = {each.name: each for each in _declarations(fields)}
    found = []
    for name, hint in stream_fields(fields).items():
        if each := declared.get(name):
            found.append(Field(each.encode_name, hint, _maker(each.default, each.default_factory)))
        elif each := getattr(fields, "__pydantic_fields__", {}).get(name):
            default = None if each.is_required() else _maker(each.default, each.default_factory)
            found.append(Field(each.alias or name, hint, default))
        else:
            found.append(Field(name, hint, _maker(getattr(fields, name, msgspec.NODEFAULT), None)))
    return found


def _declarations(cls: type) -> Sequence[Any]:
    """Those of a named tuple, a dataclass, an attrs class or a `Struct`."""
    try:
        return getattr(msgspec.inspect.type_info(cls), "fields", ())
    except (NameError, TypeError) as error:
        raise TopologyError(f"records cannot be read as a {cls.__name__}: {error}") from None


def _maker(default: Any, factory: Any) -> Callable[[], Any] | None:
    if callable(factory):
        return factory  # type: ignore[no-any-return]
    return None if default is msgspec.NODEFAULT else lambda: default


def make_instance(cls: type, value: Any) -> Any:
    """msgspec's hook for the classes that it does not know."""
    if hasattr(cls, "model_validate"):
        return cls.model_validate(value)
    if cls.__module__ == "numpy":
        import numpy

        return numpy.array(value) if cls is numpy.ndarray else cls(value)
    return value  # msgspec then says that it is of the wrong type.


class JsonDecoder:
    """Each record is an object. Keys that are not fields are ignored."""

    def __init__(self, fields: Fields) -> None:
        members: list[Any] = [
            (
                f"field{index}",  # A key need not be an identifier.
                field.hint,
                msgspec.field(name=field.key, default_factory=field.default)
                if field.default
                else msgspec.field(name=field.key),
            )
            for index, field in enumerate(read_fields(fields))
        ]
        try:
            record = msgspec.defstruct("Record", members, kw_only=True, gc=False)
            self._decode = msgspec.json.Decoder(record, dec_hook=make_instance).decode
        except (TypeError, ValueError) as error:
            raise TopologyError(f"JSON cannot be read into these fields: {error}") from None

    def decode(self, records: Iterable[bytes]) -> tuple[list[Row], dict[int, str]]:
        """The rows of the good records, and the cause of each bad one, by its index."""
        rows: list[Row] = []
        causes: dict[int, str] = {}
        remaining = map(astuple, map(self._decode, records))
        while True:
            try:
                rows.extend(remaining)  # This keeps the rows that came before a failure.
            except (ValueError, TypeError, RecursionError, OverflowError) as error:
                causes[len(rows) + len(causes)] = _explain(error)
            else:
                return rows, causes


def _explain(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    if isinstance(error, RecursionError):
        return "its JSON is nested too deeply"
    return str(error).replace("Input data was truncated", "JSON is malformed: it ends too soon")
