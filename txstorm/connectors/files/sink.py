"""The sink that writes files, each of which is a part of its output.

A batch lists the parts that a checkpoint covers: each one's name and size, and whether it is
closed. Committing publishes the closed parts. With rolling, a part may stay open through many
checkpoints. After a crash it is cut back to the size that the last checkpoint has, and published.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

from txstorm.connectors.components import Setting, Sink
from txstorm.connectors.encoding import Rows
from txstorm.connectors.files import options, writers
from txstorm.connectors.files.folder import OutputFolder
from txstorm.connectors.files.part import Part
from txstorm.connectors.interfaces import BatchId, SinkContext
from txstorm.connectors.options import check_flags, check_number
from txstorm.errors import CheckpointError, ConnectorError, TopologyError
from txstorm.state.stores import make_folder, sync_folder
from txstorm.topology.groupings import Grouping
from txstorm.wording import encodable

_BUFFER_BYTES = 1 << 20


class FileSink(Sink):
    """Writes files in a folder. Each appears whole, once a checkpoint covers all of its rows."""

    path: str | os.PathLike[str] | Setting | None = None
    """The folder, which is made if need be."""
    format: str = "lines"
    """One of "lines", "jsonl" and "csv"."""
    compression: str | None = None
    """None or "gzip"."""
    roll_secs: float | None = None
    """Keep a file open, and hidden, until it is this old. By default each checkpoint closes it."""
    roll_bytes: int | None = None
    """Keep a file open, and hidden, until it has this many bytes, before compression."""
    delimiter: str = ","
    """For CSV."""
    header: bool = True
    """For CSV: whether each file begins with the fields' names."""
    escape_formulas: bool = True
    """For CSV: whether an apostrophe goes before text that a spreadsheet would run."""
    fail_on_data_loss: bool = True
    """If False, a file that was lost before it was finished is passed over, with a warning."""

    _now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        super().__init__()
        self._root = Path.cwd()  # A component may change the working folder.
        self._folder: OutputFolder
        self._parts: list[Part] = []  # All but the last are full.
        self._closed: list[tuple[str, int, bool]] = []
        self._inherited: dict[str, int] = {}  # The sizes of the parts that a crash left open.
        self._numbers = count(1)
        # A published part needs its receipt until a later checkpoint has been stored.
        self._published: list[str] = []  # Since the last batch was prepared.
        self._published_earlier: list[str] = []

    def identify(self) -> dict[str, str]:
        path = options.check_path(self.path)
        check_flags(self, "header", "escape_formulas", "fail_on_data_loss")
        options.check_delimiter(self.delimiter)
        options.check_compression(self.compression)
        if self.roll_secs is not None:
            check_number("roll_secs", self.roll_secs, 0, whole=False)
        if self.roll_bytes is not None:
            check_number("roll_bytes", self.roll_bytes, 1)
        return {"path": encodable(path), "format": options.check_format(self.format)}

    def check_input(self, fields: Sequence[str], grouping: Grouping, task_count: int) -> None:
        if self.format == "lines" and len(fields) != 1:
            raise TopologyError(
                f'a line is one field, but the input has {list(fields)}: give format="jsonl" '
                'or "csv"'
            )

    def example_part(self) -> str:
        """The path of a file such as this sink writes."""
        return os.path.join(options.check_path(self.path), f"part-0{self._suffix}")

    @property
    def _suffix(self) -> str:
        suffix = ".txt" if self.format == "lines" else f".{self.format}"
        return f"{suffix}.gz" if self.compression else suffix

    def open(self, context: SinkContext) -> None:
        self._attempt, self._writer = context.attempt, self._make_writer(context.fields)
        self._shown = encodable(path := options.check_path(self.path))
        folder = self._folder = OutputFolder(self._root / path, context)
        with self._explaining():
            if folder.path.exists() and not folder.path.is_dir():
                raise CheckpointError(f"{self._shown} is a file: give the sink a folder's path")
            if not context.is_new_run and not folder.path.exists():
                raise CheckpointError(
                    f"{self._shown} has gone, with the output so far: put it back, or start again "
                    "with --fresh"
                )
            make_folder(folder.path)
            if context.is_new_run and (earlier := folder.parts_of_other_runs()):
                if not context.is_fresh:
                    raise CheckpointError(
                        f"{self._shown} has the files of an earlier run: move them, or give "
                        "--fresh to replace them"
                    )
                for part in earlier:
                    part.unlink(missing_ok=True)
                sync_folder(folder.path)

    def _make_writer(self, fields: tuple[str, ...]) -> writers.Writer:
        if self.format == "csv":
            return writers.csv_writer(fields, self.delimiter, self.header, self.escape_formulas)
        return (writers.json_writer if self.format == "jsonl" else writers.line_writer)(fields)

    def write(self, rows: Rows) -> None:
        # Whatever can fail comes before any row is taken.
        data = self._writer.encode(rows)
        parts = self._parts
        if len(parts) > 1 or (parts and len(parts[0].buffer) >= _BUFFER_BYTES):
            with self._explaining():
                self._close_parts(keep=1)
                parts[0].flush()
        if self._has_room(len(data)):
            parts[-1].buffer += data
            return
        pieces = [self._writer.encode([row]) for row in rows] if self.roll_bytes else [data]
        for piece in filter(None, pieces):
            if not self._has_room(len(piece)):
                name = self._folder.name_part(next(self._numbers), self._suffix)
                parts.append(Part(self._folder, name, self._writer.header, self._now()))
            parts[-1].buffer += piece

    def _has_room(self, size: int) -> bool:
        most = self.roll_bytes or inf
        return bool(self._parts) and self._parts[-1].text_size + size <= most

    def _close_parts(self, keep: int) -> None:
        while len(self._parts) > keep:
            part = self._parts[0]
            part.sync()
            self._closed.append((part.name, part.size, True))
            self._parts.pop(0).close()

    def _is_due(self, part: Part) -> bool:
        if self.roll_secs is not None and self._now() - part.opened_at >= self.roll_secs:
            return True
        if self.roll_bytes is not None:
            return part.text_size >= self.roll_bytes
        return self.roll_secs is None

    def prepare(self, is_last: bool) -> Any:
        if not self._parts:
            return None
        with self._explaining():
            self._close_parts(keep=0 if is_last or self._is_due(self._parts[-1]) else 1)
            for part in self._parts:
                part.sync()
            self._folder.sync_unfinished()
        self._published_earlier += self._published
        closed, self._closed, self._published = self._closed, [], []
        return [*closed, *((part.name, part.size, False) for part in self._parts)]

    def commit(self, batch_id: BatchId, batch: Any) -> None:
        for name, size, is_closed in batch:
            if is_closed:
                self._inherited.pop(name, None)
            elif batch_id.attempt < self._attempt:
                self._inherited[name] = size  # A later batch may have more of it, so `abort` waits.
        with self._explaining():
            self._publish([name for name, _, is_closed in batch if is_closed])
            self._folder.discard_receipts(self._published_earlier)
        self._published_earlier.clear()

    def abort(self) -> None:
        inherited, self._inherited = self._inherited, {}
        with self._explaining():
            for name, size in inherited.items():
                self._folder.cut(name, size)
            self._publish(list(inherited))
            self._folder.discard_hidden(self._attempt, keep_receipts=self._published)

    def _publish(self, names: list[str]) -> None:
        for name in filter(self._folder.is_lost, names):
            fault = f"the unfinished part {name} is missing from {self._shown}"
            if self.fail_on_data_loss:
                raise CheckpointError(
                    f"{fault}: all hosts must share that folder, and its hidden files must be left "
                    "alone. Put the part back, or start again with --fresh, or give the sink "
                    "fail_on_data_loss=False to go on without its rows"
                )
            self.logger.warning("Some rows may have been lost, since %s.", fault)
        self._folder.publish(names)
        self._published += names

    def finish(self) -> None:
        with suppress(OSError):  # The output is whole, whatever is left beside it.
            self._folder.discard_hidden(before_attempt=inf)

    def cleanup(self) -> None:
        for part in self._parts:
            part.close()
        if hasattr(self, "_folder"):
            self._folder.tidy()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConnectorError(
                f"cannot write in {self._shown}: {error.strerror}. Mend that and run the topology "
                "again, which goes on from its last checkpoint"
            ) from None
