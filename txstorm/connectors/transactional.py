"""The common part of the sinks whose systems have transactions, such as databases and Kafka.

A transaction dies with its process, so none is open while a checkpoint is taken. Instead, rows wait
in the checkpoints' store, and `commit` writes a whole batch in one transaction. That transaction
also sets the writer's marker, which is kept in the same system, to the batch's number. After a
crash, the marker tells whether the batch must be written again.

Each writer gets a marker of 0 before it gets any rows. So a marker that is absent has been lost,
and never means that the writer has yet to commit.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from txstorm.connectors.components import Sink
from txstorm.connectors.encoding import UNENCODABLE
from txstorm.connectors.interfaces import BatchId, SinkContext
from txstorm.errors import CheckpointError, TopologyError
from txstorm.mistakes import suggest
from txstorm.topology.groupings import Grouping, name_grouping
from txstorm.topology.specs import ComponentSpec, Inputs
from txstorm.wire.native.packing import Packer

PIECE_BYTES = 1 << 20  # Rows are spooled once there are this many bytes of them.
INLINE_BYTES = 1 << 16  # Fewer go in the checkpoint itself, which saves a sync during its pause.

_PACKER = Packer()


class TransactionalSink(Sink):
    """Write `_encode`, `commit` and `abort`. The last must make the markers that are absent."""

    key: str | Sequence[str] = ()
    """The field, or fields, by which the output is keyed."""
    on_lost_marker: Literal["fail", "write", "skip"] = "fail"
    """What to do with a batch when its marker is gone, so that it may have been committed."""

    _context: SinkContext

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        inputs: Inputs = (),
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ComponentSpec:
        """With a `key`, inputs that are given no grouping are grouped by it."""
        spec = super().spec(name, inputs, par, config, **options)
        if key := _as_fields(spec.component_class.key):
            by_key = Grouping.fields(*key)
            spec.inputs = {stream: given or by_key for stream, given in spec.inputs.items()}
        return spec

    def identify(self) -> dict[str, str]:
        if self.on_lost_marker not in ("fail", "write", "skip"):
            raise TopologyError(
                f'on_lost_marker is {self.on_lost_marker!r}: use "fail", "write" or "skip"'
            )
        return {}

    def check_input(self, fields: Sequence[str], grouping: Grouping, task_count: int) -> None:
        key = self._key_fields
        for name in key:
            if name not in fields:
                hint = suggest(name, fields)
                raise TopologyError(f"the key {name!r} is not among {list(fields)}: {hint}")
        is_by_key = grouping.kind == "fields" and set(grouping.key_fields) <= set(key)
        if key and task_count > 1 and not (is_by_key or grouping.kind == "global"):
            raise TopologyError(
                f"{name_grouping(grouping)} could send one key's rows to several tasks, and the "
                f"last row might not win: group the input by {list(key)}, or set par=1"
            )

    @property
    def _key_fields(self) -> tuple[str, ...]:
        return _as_fields(self.key)

    def open(self, context: SinkContext) -> None:
        self._context = context
        self._spooled: list[str] = []
        self._chunks: list[bytes] = []  # One for each call of `write`, until they are spooled.
        self._size = 0

    def _encode(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        """The record that `commit` will get for each row. Raises `ValueError` for a bad one."""
        raise NotImplementedError(f"{type(self).__name__} needs an _encode method")

    def write(self, rows: Sequence[Sequence[Any]]) -> None:
        try:
            chunk = _PACKER.pack(self._encode(rows))
        except UNENCODABLE as error:  # Another attempt would meet the same row.
            advice = "" if self.dead_letters else ". To set such rows aside, use dead_letters=True"
            raise CheckpointError(f"{error}{advice}") from None
        if self._size >= PIECE_BYTES:
            self._spool()
        self._chunks.append(chunk)
        self._size += len(chunk)

    def _spool(self) -> None:
        self._spooled.append(self._context.spool.add(_PACKER.pack(self._chunks)))
        self._chunks, self._size = [], 0

    def prepare(self, is_last: bool) -> dict[str, Any] | None:
        return self._take_batch() if self._chunks else None

    def _take_batch(self) -> dict[str, Any]:
        if self._size > INLINE_BYTES:
            self._spool()
        batch = {"fields": self._context.fields, "spooled": self._spooled, "rest": self._chunks}
        self._spooled, self._chunks, self._size = [], [], 0
        return batch

    def _pieces(self, batch: dict[str, Any]) -> Iterator[list[Any]]:
        """A batch's records, in order, a piece at a time."""
        for name in batch["spooled"]:
            yield _unpack(_PACKER.unpack(self._context.spool.read(name)))
        if batch["rest"]:
            yield _unpack(batch["rest"])

    def _is_unwritten(
        self, batch_id: BatchId, batch: Any, marker: int | None, how_lost: str
    ) -> bool:
        """Whether to write the batch's rows. `how_lost` says what can become of a marker."""
        if not (batch["spooled"] or batch["rest"]) or (marker or 0) >= batch_id.number:
            return False
        follows_marker = batch_id.sequence == 1 or marker == batch_id.number - 1
        if marker is not None and follows_marker:
            return True
        if self.on_lost_marker == "fail":
            state = "is missing" if marker is None else "is older than the batch before the last"
            raise CheckpointError(
                f"the marker that tells which batches were committed {state}: {how_lost}. See "
                "whether the last rows are there. Then run once with the sink's option "
                'on_lost_marker="skip" if they are, or "write" if not'
            )
        return self.on_lost_marker == "write"

    @property
    def _must_not_repeat(self) -> bool:
        return self._context.is_new_run and not self._context.is_fresh

    def _refuse_repeat(self, output: str, removal: str) -> CheckpointError:
        return CheckpointError(
            f"{output} has rows from an earlier run of {self._context.topology!r}, which this new "
            f"run would repeat: {removal}, write elsewhere, or add to them with --fresh"
        )


def _as_fields(key: object) -> tuple[str, ...]:
    names = [key] if isinstance(key, str) else key or []
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TopologyError(f"key is {key!r}: give a field's name, or a list of them")
    return tuple(names)


def _unpack(chunks: Iterable[bytes]) -> list[Any]:
    return [record for chunk in chunks for record in _PACKER.unpack(chunk)]
