"""A stream as the worker knows it."""

from collections import namedtuple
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
        # A tuple of the acking protocol keeps its two numbers in `root` and `edge`, not in values.
        stored = () if name.startswith("__ack_") else fields
        self.width = len(stored)
        # A field whose name is no identifier is reached by its position.
        self.values_type: Any = namedtuple("Values", stored, rename=True)  # type: ignore[misc]

    def __repr__(self) -> str:
        return f"stream {self.name!r} of {self.component!r}"
