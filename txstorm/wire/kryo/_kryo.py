"""Whole payloads: one object, or one tuple."""

from collections.abc import Iterable, Sequence
from typing import Any

from txstorm.wire.kryo import _flat as flat
from txstorm.wire.kryo import _reading as reading
from txstorm.wire.kryo import _writing as writing
from txstorm.wire.kryo._codec import Codec, register
from txstorm.wire.kryo._dialect import Dialect
from txstorm.wire.kryo._input import new_input
from txstorm.wire.kryo._output import new_output
from txstorm.wire.kryo.tuples import KryoTuple, new_kryo_tuple

_LARGEST_UNSIGNED = 0xFFFFFFFF


class Kryo:
    """The Kryo of one Storm release. Calls share no state, so threads may share an instance."""

    def __init__(self, storm: str = "2.8.8", codecs: Iterable[Codec] = ()) -> None:
        self.storm = storm
        self._dialect = Dialect(storm)
        register(self._dialect, codecs)

    def dumps(self, value: object) -> bytes:
        """One object: its class and its body."""
        output = new_output(self._dialect)
        writing.write_object(output, value)
        return output.finish()

    def loads(self, data: bytes) -> Any:
        """The object that `data` starts with. Like Storm, this ignores what follows it."""
        return reading.read_object(new_input(data, self._dialect))

    def encode(self, tup: KryoTuple) -> bytes:
        """A task message's payload."""
        if not isinstance(tup, KryoTuple):
            raise TypeError(f"encode takes a KryoTuple, not a {type(tup).__qualname__}")
        payload = flat.encode(tup, self._dialect)
        if payload is not None:
            return payload
        output = new_output(self._dialect)
        output.varlong(tup.task & _LARGEST_UNSIGNED)
        output.varlong(tup.stream & _LARGEST_UNSIGNED)
        more = tup.more_anchors
        output.varlong(tup.is_anchored + (0 if more is None else len(more)))
        if tup.is_anchored:
            output.int64(tup.root)
            output.int64(tup.edge)
        if more is not None:
            for root, edge in more.items():
                output.int64(root)
                output.int64(edge)
        writing.write_items(output, tuple(tup.values))
        return output.finish()

    def decode(self, data: bytes) -> KryoTuple:
        """Reverse `encode`. Bytes left over suggest a wrong dialect, and are refused."""
        tup = flat.decode(data, self._dialect)
        if tup is not None:
            return tup
        source = new_input(data, self._dialect)
        task = source.varint()
        tup = new_kryo_tuple(task, source.varint(), None)
        count = source.size()
        for _ in range(count):
            root = source.int64()
            tup.anchor(root, source.int64())
        tup.values = reading.read_items(source)
        source.expect_end()
        return tup

    def dump_tuple(
        self, task: int, stream: int, anchors: dict[int, int], values: Sequence[Any]
    ) -> bytes:
        """`encode`, from the tuple's four parts."""
        return self.encode(KryoTuple(task, stream, anchors, values))

    def load_tuple(self, data: bytes) -> tuple[int, int, dict[int, int], list[Any]]:
        """`decode`, to the tuple's four parts."""
        tup = self.decode(data)
        return tup.task, tup.stream, tup.anchors, tup.values
