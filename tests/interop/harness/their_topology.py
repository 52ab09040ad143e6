"""Storm's view of a topology: its numbering, tuple serializers, fields grouping and acker."""

from typing import Any, NamedTuple

from interop.harness.jvm import parse_messages
from interop.harness.typed import describe_all, in_order


class StormTuple(NamedTuple):
    task: int
    stream: str
    anchors: dict[int, int]
    values: list[Any]
    """As `typed.describe` gives them."""

    @classmethod
    def of(cls, task, stream, anchors, values):
        return cls(task, stream, anchors, in_order(describe_all(values)))


class TheirTopology:
    def __init__(self, jvm, layout, conf=()):
        """Storm is told only what the topology's author declared. It works out the rest."""
        declared = {"spouts": {}, "bolts": {}}
        for name, component in layout.components.items():
            if component.is_spout or component.is_bolt:
                streams = {
                    stream.name: stream.fields
                    for stream in component.streams.values()
                    if not stream.name.startswith("__")
                }
                kind = "spouts" if component.is_spout else "bolts"
                declared[kind][name] = {"tasks": len(component.tasks), "streams": streams}
        self._call = jvm.create("topology", conf=layout.conf | dict(conf), **declared)
        numbering = self._call("numbering")
        self.tasks = numbering["tasks"]
        self.streams = numbering["streams"]
        self.fields = numbering["fields"]

    def registration_id(self, java_class):
        return self._call("registrationId", type=java_class)

    def serialize(self, tuples):
        rows = [(each.task, each.stream, [*each.anchors.items()], each.values) for each in tuples]
        return [bytes.fromhex(payload) for payload in self._call("serialize", tuples=rows)]

    def deserialize(self, payloads):
        rows = self._call("deserialize", payloads=[payload.hex() for payload in payloads])
        return [
            StormTuple(task, stream, {int(k): v for k, v in anchors.items()}, in_order(values))
            for task, stream, anchors, values in rows
        ]

    def route(self, keys, tasks):
        return self._call("route", keys=[describe_all(key) for key in keys], tasks=list(tasks))

    def route_partially(self, keys, tasks):
        return self._call("routePartially", keys=describe_all(keys), tasks=list(tasks))

    def acker(self, payloads):
        """The messages that Storm's acker sends on getting these."""
        return parse_messages(self._call("acker", payloads=[each.hex() for each in payloads]))
