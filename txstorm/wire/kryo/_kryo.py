"""Whole payloads: one object, or one tuple."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from txstorm.wire import zstd
from txstorm.wire.kryo import _reading as reading
from txstorm.wire.kryo import _writing as writing
from txstorm.wire.kryo._codec import Codec
from txstorm.wire.kryo._dialect import Dialect
from txstorm.wire.kryo._errors import KryoError
from txstorm.wire.kryo._input import new_input
from txstorm.wire.kryo._output import new_output
from txstorm.wire.kryo._registration import is_built_in, register
from txstorm.wire.kryo.tuples import KryoTuple, new_kryo_tuple

_LARGEST_UNSIGNED = 0xFFFFFFFF
_ZSTD_OPENING = zstd.MAGIC[0]


class Kryo:
    """The Kryo of one Storm release. Calls share no state, so threads may share an instance.

    `registered` names the classes in `topology.kryo.register`, if some have no codec. A tuple that
    Storm 3 has compressed may hold up to `max_decompressed_bytes`, and 0 refuses any.
    """

    def __init__(
        self,
        storm: str = "2.8.8",
        codecs: Iterable[Codec] = (),
        *,
        registered: Collection[str] | None = None,
        max_decompressed_bytes: int = 10 * 2**20,
    ) -> None:
        self.storm = storm
        self._dialect = Dialect(storm)
        self._max_decompressed_bytes = max_decompressed_bytes * (self._dialect.release >= (3, 0))
        register(self._dialect, codecs, registered)

    def is_built_in(self, java_class: str) -> bool:
        """Whether Storm registers that class itself."""
        return is_built_in(self._dialect, java_class)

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
        source = new_input(data, self._dialect)
        if source.end and source._bytes[0] == _ZSTD_OPENING and self._max_decompressed_bytes:
            plain = decompress(source._data, self._max_decompressed_bytes)
            source = new_input(plain, self._dialect)
        task = source.varint()
        tup = new_kryo_tuple(task, source.varint(), None)
        count = source.size()
        for _ in range(count):
            root = source.int64()
            tup.anchor(root, source.int64())
        tup.values = reading.read_items(source)
        source.expect_end()
        return tup

    def read_origin(self, data: bytes) -> tuple[int, int]:
        """The task and stream of an uncompressed tuple, whose values need not be readable."""
        source = new_input(data, self._dialect)
        return source.varint(), source.varint()

    def dump_tuple(
        self, task: int, stream: int, anchors: dict[int, int], values: Sequence[Any]
    ) -> bytes:
        """`encode`, from the tuple's four parts."""
        return self.encode(KryoTuple(task, stream, anchors, values))

    def load_tuple(self, data: bytes) -> tuple[int, int, dict[int, int], list[Any]]:
        """`decode`, to the tuple's four parts."""
        tup = self.decode(data)
        return tup.task, tup.stream, tup.anchors, tup.values


def decompress(payload: Any, limit: int) -> Any:
    """A tuple's plain payload. Only its first bytes mark one that Storm 3 has compressed."""
    try:
        return zstd.decompress(payload, limit) if zstd.is_compressed(payload) else payload
    except zstd.TooLarge as error:
        raise KryoError(f"{error} (topology.tuple.compression.max.decompressed.bytes)") from None
    except zstd.ZstdError as error:
        raise KryoError(str(error)) from None
