"""Tuples as a JVM worker reads and writes them."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from txstorm.config import KEYS
from txstorm.errors import EmitError
from txstorm.topology.hashing import java_hash
from txstorm.topology.java_text import java_text
from txstorm.topology.kryo import make_kryo
from txstorm.topology.layout import Layout
from txstorm.topology.streams import OutputStream
from txstorm.topology.system import ACK_INIT, FEEDBACK
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.transport import TaskMessage
from txstorm.wire import zstd
from txstorm.wire.java import Integer
from txstorm.wire.kryo import KryoError, decompress, likely_versions
from txstorm.wire.kryo.tuples import new_kryo_tuple
from txstorm.wire.native._output import Packed
from txstorm.wire.native.segments import unpack_roots
from txstorm.wire.native.values import UnsendableValue, is_scalar
from txstorm.worker.channels.channel import Channel
from txstorm.worker.channels.registry import Sources
from txstorm.worker.transfer.storm.java_forms import java_form
from txstorm.worker.value_rules import ValueRules

_IMMUTABLE = (str, int, float, bytes, type(None))
_SMALLEST_LONG, _LARGEST_LONG = -(2**63), 2**63 - 1
_HEADER = 7  # The most bytes before a value's body: its class, a not-null mark, and its size.
_SHORT_TEXT = 64

_task_as_integer = cache(Integer)


def _pointer_bytes(values: Any) -> int:
    """What containers take in memory. Kryo writes thousands of nulls in a few bytes."""
    total = 0
    for value in values:
        if isinstance(value, (list, tuple, set, frozenset)):
            total += 8 * len(value) + _pointer_bytes(value)
        elif isinstance(value, dict):
            total += _pointer_bytes(value.items())
    return total


def _is_long(value: Any) -> bool:
    return isinstance(value, int) and _SMALLEST_LONG <= value <= _LARGEST_LONG


class JavaValueRules(ValueRules):
    """Allows only values that Java has a type for, and routes them by Java's hash."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.settings.always_serialize)
        self._registered = {codec.python_type for codec in layout.kryo_codecs}
        self._kryo = make_kryo(layout)

    def needs_packing(self, value: Any) -> bool:
        return self.always_serialize or not is_scalar(value)

    def pack(self, value: Any, limit: int, stays_local: bool = False) -> Any:
        packed = Packed.__new__(Packed)
        packed.value, packed.unshared = value, not isinstance(value, _IMMUTABLE)
        try:
            packed.data = self._kryo.dumps(value)
        except KryoError:
            packed.data, packed.unshared = self._dump_java_form(value), 1
        # A list of fields may mark each as not null.
        packed.nbytes = len(packed.data) + 1 + _pointer_bytes([value])
        return packed

    def _dump_java_form(self, value: Any) -> bytes:
        try:
            return self._kryo.dumps(java_form(value, self._registered))
        except KryoError as error:
            raise UnsendableValue(f"what a JVM worker cannot take: {error}") from None

    def size_of(self, value: Any) -> int:
        kind = type(value)
        if kind is str and len(value) <= _SHORT_TEXT:
            return _HEADER + 6 * len(value)
        if kind is bytes or (kind is str and value.isascii()):
            return _HEADER + len(value)
        if kind is float or kind is bool or value is None or (kind is int and _is_long(value)):
            return _HEADER + 9
        packed: Packed = value if kind is Packed else self.pack(value, 0)
        return packed.nbytes

    def _hand_over(self, value: Any, is_local: bool) -> Any:
        """Another worker's tuples are encoded later, whole, so they too need a copy."""
        packed: Packed = value
        if packed.unshared or self.always_serialize:
            return self._kryo.loads(packed.data)
        return packed.value

    def hash(self, value: Any) -> int:
        if self._registered:
            self._check_key(value)
        return java_hash(value if is_scalar(value) else java_form(value, self._registered))

    def partial_key(self, value: Any) -> bytes:
        if self._registered:
            self._check_key(value)
        text = java_text(java_form(value, self._registered))
        return self.hash(value).to_bytes(4) if text is None else text.encode("utf-8", "replace")

    def _check_key(self, value: Any) -> None:
        if type(value) in self._registered:
            raise EmitError(
                f"Java's hash of a {type(value).__qualname__} is not known here: "
                "group by a field that holds one of Kryo's own types"
            )
        if isinstance(value, Collection) and not isinstance(value, _IMMUTABLE):
            for item in [*value, *(value.values() if isinstance(value, Mapping) else ())]:
                self._check_key(item)


class TupleCodec:
    def __init__(self, layout: Layout) -> None:
        self._kryo = make_kryo(layout)
        self._layout = layout
        self._settings = layout.settings
        self.compresses = layout.settings.compresses_tuples
        if self.compresses:
            zstd.library()  # If it is missing, the worker must not start.

    def empty(self, channel: Channel) -> list[TaskMessage]:
        """Take all that waits in `channel`, as a message for each tuple."""
        messages = []
        for _ in range(channel.waiting()):
            messages.append(TaskMessage(channel.task, self._encode(channel.take())))
        return list(map(self._compress, messages)) if self.compresses else messages

    def _compress(self, message: TaskMessage) -> TaskMessage:
        """A plain payload is always valid, but a JVM exits at one that unpacks past its limit."""
        settings, plain = self._settings, message.message
        if settings.compression_threshold < len(plain) <= settings.max_decompressed_bytes:
            packed = zstd.compress(plain, settings.compression_level)
            if len(packed) < len(plain):
                return TaskMessage(message.task, packed)
        return message

    def _decompress(self, payload: bytes) -> Any:
        return decompress(payload, self._settings.max_decompressed_bytes)

    def _encode(self, tup: Tuple) -> bytes:
        stream = tup.origin
        if stream.width < len(stream.fields):  # An ack: a JVM casts these to exactly these types.
            values = (tup.root, tup.edge, _task_as_integer(tup.task))[: len(stream.fields)]
            return self._kryo.encode(new_kryo_tuple(tup.task, stream.number, values))
        sent = new_kryo_tuple(tup.task, stream.number, tup.values)
        if tup.root:
            sent.anchor(tup.root, tup.edge)
            if tup.more_roots is not None:
                for root in unpack_roots(tup.more_roots):
                    sent.anchor(root, tup.edge)
        return self._kryo.encode(sent)

    def decode(self, payload: bytes, sources: Sources) -> Tuple:
        """Raises `KryoError` for anything but a tuple of a stream that is in `sources`."""
        if self.compresses:
            payload = self._decompress(payload)
        sent = self._kryo.decode(payload)
        streams, values = sources.get(sent.task), sent.values
        stream = None if streams is None else streams.get(sent.stream)
        if stream is None:
            raise KryoError(
                f"its task does not subscribe to stream {sent.stream} of task {sent.task}"
            )
        if len(values) != len(stream.fields):
            raise KryoError(
                f"it has {len(values)} values, but {stream} has {list(stream.fields)}: "
                "make the sender's outputs name all that it emits"
            )
        if stream.width < len(stream.fields):
            return _as_ack(stream, sent.task, values, len(payload))
        tup = new_tuple(stream, sent.task, values, len(payload) + _pointer_bytes(values))
        tup.join_tree(sent.root, sent.edge, sent.more_anchors)  # With no anchor, the root is 0.
        return tup

    def origin(self, payload: bytes) -> OutputStream | None:
        """The stream that a payload names, even if its values cannot be read."""
        try:
            plain = self._decompress(payload) if self.compresses else payload
            task, number = self._kryo.read_origin(plain)
        except KryoError:
            return None
        sender = self._layout.component_of.get(task)
        for stream in sender.streams.values() if sender else ():
            if stream.number == number:
                return stream
        return None

    def is_feedback(self, payload: bytes) -> bool:
        """A JVM bolt of Storm 3 sends its timings to each upstream task, and Python needs none."""
        stream = self.origin(payload) if self._settings.has_feedback else None
        return stream is not None and stream.name == FEEDBACK

    def diagnose(self, payload: bytes) -> str:
        """A remark on why `decode` refused `payload`, if a setting looks like the cause."""
        if zstd.is_compressed(payload):
            fix = f"set {KEYS['compression']}, and {KEYS['storm_version']} to the JVM's release"
            return "" if self.compresses else f"; it is compressed, as by Storm 3: {fix}"
        versions = likely_versions(payload)
        try:
            self._kryo.decode(payload)
        except KryoError:
            if versions:
                return (
                    f"; likely the wrong Kryo dialect: it reads as Storm {' or '.join(versions)}, "
                    f"but {KEYS['storm_version']} is {self._settings.storm_version}"
                )
        return ""


def _as_ack(stream: OutputStream, task: int, values: list[Any], nbytes: int) -> Tuple:
    for value in values:
        if not _is_long(value):
            raise KryoError(f"{stream} holds something other than longs")
    if stream.name == ACK_INIT and values[2] != task:
        raise KryoError(f"task {task} started a tree for task {values[2]}")
    tup = new_tuple(stream, task, [], nbytes)
    tup.join_tree(values[0], values[1] if len(values) > 1 else 0)
    return tup
