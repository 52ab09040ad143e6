"""Reads a source's partitions for one task, and keeps their positions.

Positions are stored by partition, so the partitions can be dealt out afresh for each attempt. Two
tasks might list different partitions, as when a file appears between their listings. So the first
list to reach the store counts, and is dealt out in turn. A partition that is not in that list goes
by the hash of its name.
"""

import zlib
from collections import deque
from typing import Any, NamedTuple

from txstorm.connectors.interfaces import IPartitionReader
from txstorm.errors import EmitError
from txstorm.topology.specs import DEAD_LETTERS, DEFAULT_STREAM
from txstorm.wording import printable
from txstorm.worker.monitoring.stats import ComponentStats, LogThrottle, describe, log
from txstorm.worker.state.table import MISSING, Table
from txstorm.worker.state.task_state import StateContext, TaskState

MAX_BATCH = 1024
LAG_INTERVAL = 0.25


class Partition(NamedTuple):
    name: str
    reader: IPartitionReader


class SourceReader(TaskState):
    _source: Any

    def __init__(self, context: StateContext, task: Any) -> None:
        super().__init__(context, task)
        self._positions = Table()  # By partition: its position, and whether it is finished.
        self.tables = {"positions": self._positions}
        self._now = context.runtime.now
        self._places: dict[str, int] = {}
        self._listed: list[str] = []
        self._opened: set[str] = set()
        self._partitions: deque[Partition] = deque()  # The first is read next.
        self._just_finished: list[Partition] = []  # Since the last checkpoint.
        self._uncommitted: dict[str, tuple[IPartitionReader, Any]] = {}
        self._discover_at = self._measure_at = 0.0
        self._lag = self._size = self._finished_size = self._rejected = 0
        letters = self.component.streams[DEAD_LETTERS]
        self._has_letters_read = bool(context.runtime.layout.subscribers(letters))
        self._throttle = LogThrottle(self._now)

    def attach(self, instance: Any) -> None:
        self._source, instance._reading = instance, self
        instance.is_resumed = bool(self._positions)

    def start(self) -> None:
        names = self._listed = list(self._source.partitions())
        context, tasks = self.context, self.component.tasks
        if len(tasks) > 1:
            file = context.file_name(context.manifest.number, f"{tasks[0]}.partitions")
            context.checkpoints.write(file, list(map(_as_bytes, names)))
            names = [
                name.decode("utf-8", "surrogatepass")
                for name in context.checkpoints.read(file, list[bytes])
            ]
        self._places = {name: place for place, name in enumerate(names)}
        self._positions.restore((), [name for name in self._positions if not self._is_ours(name)])

    def _is_ours(self, name: str) -> bool:
        tasks = self.component.tasks
        place = self._places[name] if name in self._places else zlib.crc32(_as_bytes(name))
        return bool(tasks[place % len(tasks)] == self.task.task_id)

    def read(self) -> None:
        """The source's `next_tuple`: emit one batch, from the first partition that has any."""
        if self._now() >= self._discover_at:
            self._discover()
        # A checkpoint waits for the batch, so that is no more than the bolts will soon have done.
        # Only the rows' channels count, since a channel that is seldom used stays small.
        channels = self.task.channels_of(DEFAULT_STREAM)
        self._read_batch(min([MAX_BATCH, *(channel.capacity for channel in channels)]))
        has_ended = self._source.is_finite and not self._partitions
        if has_ended or self._now() >= self._measure_at:
            self._measure()
        if has_ended:
            self.task.finish()

    def _read_batch(self, limit: int) -> None:
        for _ in range(len(self._partitions)):
            partition, rejected = self._partitions[0], self._rejected
            rows = partition.reader.next_batch(limit)
            self._emit(partition.reader, rows)
            has_read = bool(rows) or self._rejected > rejected
            if partition.reader.is_finished:
                self._finish(self._partitions.popleft())
            elif not (has_read and self._source.is_finite):  # Finite input is read in order.
                self._partitions.rotate(-1)
            if has_read:
                break

    def _discover(self) -> None:
        source = self._source
        if self._discover_at:
            self._listed = list(source.partitions())
        self._discover_at = (
            float("inf") if source.is_finite else self._now() + source.discovery_secs
        )
        # Finite input is what was agreed on, whatever this task has seen for itself.
        listed = dict.fromkeys(self._places if source.is_finite else self._listed)
        for name in listed | dict.fromkeys(self._positions):
            stored = self._positions.peek(name)
            position, is_finished = (None, False) if stored is MISSING else stored
            if is_finished and name not in listed and not source.is_finite:
                self._forget(name)  # Or an endless source would gather names for ever.
            elif name not in self._opened and self._is_ours(name):
                self._opened.add(name)
                if name in listed or not is_finished:
                    self._add(Partition(name, source.open(name, position)))

    def _add(self, partition: Partition) -> None:
        self._partitions.append(partition)

    def _forget(self, name: str) -> None:
        del self._positions[name]
        self._opened.discard(name)

    def _emit(
        self, reader: IPartitionReader, rows: Any, first: int = 0, stream: str | None = None
    ) -> int:
        """Send the batch's rows from index `first`, and say how many were sent.

        A row that no tuple can hold is a bad record like any other.
        """
        done = refused = 0
        while done < len(rows):
            before = self.task.emitted()
            try:
                self._source.emit_many(rows[done:] if done else rows, stream=stream)
                break
            except EmitError as error:
                done += self.task.emitted() - before
                self.reject(reader.locate(first + done), describe(rows[done]), str(error))
                done, refused = done + 1, refused + 1
        return len(rows) - refused

    def reject(self, where: str, record: Any, cause: str) -> None:
        name, error = self.component.name, f"{where}: {cause}"
        self._source.emit([name, DEFAULT_STREAM, [record], error, ""], stream=DEAD_LETTERS)
        self._rejected += 1
        if not self._has_letters_read and self._throttle.allows():
            log.warn(
                "{component!r} skipped a bad record: {error}. "
                'To keep each one, give a sink inputs=[{component}["dead_letters"]]',
                component=name,
                error=printable(error),
            )

    def _finish(self, partition: Partition) -> None:
        self._note_position(partition)
        self._finished_size += partition.reader.size
        partition.reader.close()
        self._just_finished.append(partition)

    def _note_position(self, partition: Partition) -> None:
        entry = partition.reader.position, bool(partition.reader.is_finished)
        stored = self._positions.peek(partition.name)
        if stored is MISSING or stored != entry:
            entry = self.context.runtime.value_rules.detach([entry])[0]
            self._positions[partition.name] = entry

    def _measure(self) -> None:
        self._measure_at = self._now() + LAG_INTERVAL
        self._lag = sum(map(self._note_lag, self._partitions))
        self._size = self._finished_size + sum(each.reader.size for each in self._partitions)

    def _note_lag(self, partition: Partition) -> int:
        return int(partition.reader.lag)

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        if self._positions and not self._discover_at:
            self._discover()  # A reader may refuse its position, and with it what others have read.
        for partition in self._partitions:
            self._note_position(partition)
        for name, reader in *self._just_finished, *self._partitions:
            if name in self._positions:
                self._uncommitted[name] = reader, self._positions.peek(name)[0]
        self._just_finished.clear()

    def commit(self) -> None:
        positions, self._uncommitted = self._uncommitted, {}
        for reader, position in positions.values():
            reader.commit(position)

    def close(self) -> None:
        while self._partitions:
            self._partitions.pop().reader.close()

    def add_stats(self, stats: ComponentStats) -> None:
        stats.lag, stats.input_size = self._lag, self._size
        if self._has_letters_read:
            stats.dead_lettered = self._rejected
        else:
            stats.skipped = self._rejected


def _as_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")  # A file's name may not be valid text.
