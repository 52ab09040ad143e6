"""What stands in for the JSON pipe between a component and its JVM."""

from collections import deque
from collections.abc import Callable
from typing import Any

import simplejson

from txstorm.errors import EmitError

Message = dict[str, Any]

_UNCHANGED = frozenset({str, int, bool, type(None)})
_encode = simplejson.JSONEncoder(namedtuple_as_object=False, allow_nan=False).encode


class Pipe:
    """A pystorm serializer that passes messages as they are, in this process."""

    output_stream = None
    send_message: Callable[[Message], None]

    def __init__(self, *streams_and_locks: object) -> None:
        self.incoming: deque[Message] = deque()
        self.read_message = self.incoming.popleft


def through_json(value: Any) -> Any:
    """`value` as it would come out of the pipe."""
    if type(value) in _UNCHANGED:
        return value
    try:
        return simplejson.loads(_encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise EmitError(f"a streamparse component can emit only what JSON holds: {error}") from None
