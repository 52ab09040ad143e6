"""A stream as the worker knows it."""

import copyreg
from collections import namedtuple
from functools import cache, partial
from typing import Any


class OutputStream:
    """One stream of one component, with Storm's number for it."""

    def __init__(
        self, component: str, name: str, number: int, fields: tuple[str, ...], direct: bool
    ) -> None:
        self.component = component
        self.name = name
        self.number = number
        self.fields = fields
        self.direct = direct
        self.declared_by: type | None = None  # The class of a typed stream.
        # A tuple of the acking protocol keeps its two numbers in `root` and `edge`, not in values.
        stored = () if name.startswith("__ack_") else fields
        self.width = len(stored)
        self.values_type = _values_type(stored)

    def __repr__(self) -> str:
        return f"stream {self.name!r} of {self.component!r}"


@cache
def _values_type(fields: tuple[str, ...]) -> Any:
    # A field whose name is no identifier is reached by its position.
    values_type = namedtuple("Values", fields, rename=True)  # type: ignore[misc]
    copyreg.pickle(values_type, partial(_reduce_values, fields))
    return values_type


def _reduce_values(fields: tuple[str, ...], values: Any) -> Any:
    return _unpickle_values, (fields, tuple(values))


def _unpickle_values(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _values_type(fields)(*values)
