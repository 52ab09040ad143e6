"""What stands in for the JSON pipe between a component and its JVM, and for their handshake."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
import simplejson

from txstorm.config import KEYS, Settings, is_secret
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


def storm_conf(conf: Mapping[str, Any]) -> dict[str, Any]:
    """With the topology's defaults filled in. Components often log it, so it lacks our secrets."""
    defaults = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in msgspec.to_builtins(Settings()).items()
        if key.startswith("topology.")
    }
    whole = {**defaults, "storm.id": conf.get(KEYS["topology_name"]), **conf}
    # The user's own passwords are for the component.
    storms = "storm.messaging.", "storm.zookeeper.", "nimbus.thrift.", "supervisor.thrift."
    for key in [key for key in whole if str(key).startswith(storms) and is_secret(key)]:
        del whole[key]
    return dict(simplejson.loads(simplejson.dumps(whole, default=str, ignore_nan=True)))


def describe_streams(spec: Any, specs: Iterable[Any]) -> dict[str, Any]:
    """The part of the context that all tasks of a component share."""
    by_name = {other.name: other for other in specs}
    targets: dict[str, Any] = {}
    for other in by_name.values():
        for source, grouping in other.inputs.items():
            if source.componentId == spec.name:
                targets.setdefault(source.streamId, {})[other.name] = _describe(grouping)
    groupings: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for source, grouping in spec.inputs.items():
        sender, stream = source.componentId, source.streamId
        groupings.setdefault(sender, {})[stream] = _describe(grouping)
        fields.setdefault(sender, {})[stream] = by_name[sender].outputs[stream].output_fields
    return {
        "streams": list(spec.outputs),
        "stream->outputfields": {name: info.output_fields for name, info in spec.outputs.items()},
        "stream->target->grouping": targets,
        "source->stream->grouping": groupings,
        "source->stream->fields": fields,
    }


def kind_of(grouping: Any) -> str:
    """Which field of Thrift's union is set."""
    return next(str(kind) for kind, value in vars(grouping).items() if value is not None)


def _describe(grouping: Any) -> dict[str, Any]:
    keys = {} if grouping.fields is None else {"fields": grouping.fields}
    return {"type": kind_of(grouping).upper(), **keys}
