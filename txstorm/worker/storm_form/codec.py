"""Tuples as a JVM worker reads and writes them."""

from collections.abc import Collection, Mapping
from typing import Any

from txstorm.config import KEYS
from txstorm.errors import EmitError
from txstorm.topology.hashing import java_hash
from txstorm.topology.layout import Layout
from txstorm.topology.system import ACK_INIT
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.java import Integer
from txstorm.wire.kryo import Kryo, KryoError, likely_versions
from txstorm.wire.values import UnsendableValue
from txstorm.worker.queues import Sources
from txstorm.worker.value_rules import ValueRules

_IMMUTABLE = (str, int, float, bytes, type(None))


def _make_kryo(layout: Layout) -> Kryo:
    return Kryo(layout.settings.storm_version, layout.kryo_codecs)


def _pointer_bytes(values: Any) -> int:
    """What containers take in memory. Kryo writes thousands of nulls in a few bytes."""
    total = 0
    for value in values:
        if isinstance(value, (list, tuple, set)):
            total += 8 * len(value) + _pointer_bytes(value)
        elif isinstance(value, dict):
            total += _pointer_bytes(value.items())
    return total


class JavaValueRules(ValueRules):
    """Only what Java has a type for, routed by Java's hash of that very type."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.settings.always_serialize)
        self._registered = {codec.python_type for codec in layout.kryo_codecs}
        self._kryo = _make_kryo(layout)

    def weigh(self, value: Any, budget: int) -> int:
        try:
            size = len(self._kryo.dumps(value)) + 1  # A list of fields may mark each as not null.
        except KryoError as error:
            raise UnsendableValue(f"what a JVM worker cannot take: {error}") from None
        return size + _pointer_bytes([value])

    def detach(self, values: Any) -> Any:
        if not self.always_serialize and all(isinstance(value, _IMMUTABLE) for value in values):
            return values
        return [self._kryo.loads(self._kryo.dumps(value)) for value in values]

    def hash(self, value: Any) -> int:
        self._check_key(value)
        return java_hash(value)

    def _check_key(self, value: Any) -> None:
        if type(value) in self._registered:
            raise EmitError(
                f"Java's hash of a {type(value).__qualname__} is not known here: "
                "group by a field that holds one of Kryo's own types"
            )
        if self._registered and isinstance(value, Collection) and not isinstance(value, _IMMUTABLE):
            for item in [*value, *(value.values() if isinstance(value, Mapping) else ())]:
                self._check_key(item)


class TupleCodec:
    def __init__(self, layout: Layout) -> None:
        self._kryo = _make_kryo(layout)
        self._version = layout.settings.storm_version

    def encode(self, tup: Tuple) -> bytes:
        stream, values, anchors = tup.origin, tup.values, {}
        if stream.width < len(stream.fields):  # An ack: a JVM casts these to exactly these types.
            values = (tup.root, tup.edge, Integer(tup.task))[: len(stream.fields)]
        elif tup.root:
            anchors = {tup.root: tup.edge} | (tup.more_edges or {})
        return self._kryo.dump_tuple(tup.task, stream.number, anchors, values)

    def decode(self, payload: bytes, sources: Sources) -> Tuple:
        """Raises `KryoError` for anything but a tuple of a stream that is in `sources`."""
        task, number, anchors, values = self._kryo.load_tuple(payload)
        stream = sources.get(task, {}).get(number)
        if stream is None:
            raise KryoError(f"its task does not subscribe to stream {number} of task {task}")
        if len(values) != len(stream.fields):
            raise KryoError(f"it has {len(values)} values, but {stream} has {list(stream.fields)}")
        if stream.width < len(stream.fields):
            if not all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in values):
                raise KryoError(f"{stream} holds something other than longs")
            if stream.name == ACK_INIT and values[2] != task:
                raise KryoError(f"task {task} started a tree for task {values[2]}")
            anchors, values = {values[0]: [*values, 0][1]}, []
        pointers = _pointer_bytes(values)
        tup = new_tuple(stream, task, values, len(payload) + pointers)
        for root, edge in anchors.items():
            tup.join_tree(root, edge)
        return tup

    def diagnose(self, payload: bytes) -> str:
        """A remark on why `decode` refused `payload`, if the dialect looks like the cause."""
        versions = likely_versions(payload)
        try:
            self._kryo.load_tuple(payload)
        except KryoError:
            if versions:
                return (
                    f"; likely the wrong Kryo dialect: it reads as Storm {' or '.join(versions)}, "
                    f"but {KEYS['storm_version']} is {self._version}"
                )
        return ""
