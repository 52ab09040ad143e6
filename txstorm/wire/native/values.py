"""The limits on a value, and what is raised past them.

The same rules apply wherever a tuple is going, so that no result depends on placement.
"""

MAX_DEPTH = 64


class UnsendableValue(ValueError):
    """A value that no tuple may hold. The message completes "the field holds ..."."""


class ValueTooLarge(UnsendableValue):
    """A value that would pack to more bytes than the caller allows."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"a value of over {limit} bytes")


def is_scalar(value: object) -> bool:
    """Whether the value can wait in a queue as it is, under any protocol."""
    if type(value) is str or type(value) is int or type(value) is float:
        return True
    return value is None or type(value) is bool or type(value) is bytes


def are_scalars(values: list[object]) -> bool:
    for value in values:  # noqa: SIM110 (compiled, a generator is far slower)
        if not is_scalar(value):
            return False
    return True
