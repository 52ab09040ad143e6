"""Whole payloads: one object, or one tuple."""

from collections.abc import Iterable, Sequence
from typing import Any

from txstorm.wire.kryo import _reading as reading
from txstorm.wire.kryo import _writing as writing
from txstorm.wire.kryo._codec import Codec, register
from txstorm.wire.kryo._dialect import Dialect
from txstorm.wire.kryo._errors import KryoError
from txstorm.wire.kryo._input import new_input
from txstorm.wire.kryo._output import Output, new_output

_LARGEST_INT = 0x7FFFFFFF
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

    def dump_tuple(
        self, task: int, stream: int, anchors: dict[int, int], values: Sequence[Any]
    ) -> bytes:
        """A task message's payload. `anchors` maps the root of each of its trees to an edge."""
        if not isinstance(values, (list, tuple)):
            raise KryoError(f"a tuple's values are a list, not a {type(values).__qualname__}")
        output = new_output(self._dialect)
        try:
            _write_id(output, _whole(task))
            _write_id(output, _whole(stream))
            output.varlong(len(anchors))
            for root, edge in anchors.items():
                output.int64(_whole(root))
                output.int64(_whole(edge))
        except (OverflowError, TypeError, AttributeError):
            raise KryoError(
                "task and stream are signed 32-bit ints, and anchors a dict of 64-bit ones"
            ) from None
        writing.write_items(output, tuple(values))
        return output.finish()

    def load_tuple(self, data: bytes) -> tuple[int, int, dict[int, int], list[Any]]:
        """The task, stream, anchors and values. Bytes left over suggest a wrong dialect."""
        source = new_input(data, self._dialect)
        task = source.varint()
        stream = source.varint()
        anchors = {}
        count = source.size()
        for _ in range(count):
            root = source.int64()
            anchors[root] = source.int64()
        values = reading.read_items(source)
        source.expect_end()
        return task, stream, anchors, values


def _whole(number: object) -> int:
    if not isinstance(number, int):  # Compiled, a float would be cut down to one in silence.
        raise TypeError
    return number


def _write_id(output: Output, number: int) -> None:
    if not -_LARGEST_INT - 1 <= number <= _LARGEST_INT:
        raise OverflowError
    output.varlong(number & _LARGEST_UNSIGNED)
