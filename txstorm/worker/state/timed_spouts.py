"""Sources and ordinary spouts that have `time`. `watermarks.py` judges their records."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from typing import Any

from txstorm.errors import EmitError, StateError
from txstorm.topology.event_time import EARLIEST
from txstorm.topology.specs import DEFAULT_STREAM, LATE
from txstorm.topology.time_flow import TimeFlow
from txstorm.wire.native.control import Progress
from txstorm.worker.monitoring.stats import ComponentStats, describe
from txstorm.worker.state.acks import HeldAcks
from txstorm.worker.state.source import Partition, SourceReader
from txstorm.worker.state.table import Table
from txstorm.worker.state.task_state import StateContext
from txstorm.worker.state.watermarks import NO_WATERMARK, PartitionClock, SpoutClock, finished


class TimedSourceReader(SourceReader):
    """Reads the partition that is furthest behind, so that few windows are open at once.

    Bolts keep state for each record that the watermark has not passed. So after `read_ahead` such
    records the task asks for a checkpoint, and stops reading the partitions that are ahead.
    """

    def __init__(self, context: StateContext, task: Any) -> None:
        super().__init__(context, task)
        self._highest = self.tables["times"] = Table()  # By partition, in microseconds.
        self._judge = SpoutClock(self)
        self._clocks: dict[str, PartitionClock] = {}  # Of the partitions that are open.
        self._finished = PartitionClock("")  # Stands for those that are not.
        self._turns: list[tuple[int, int, Partition]] = []  # A heap, furthest behind first.
        self._serial = count()
        self._unread: set[str] = set()
        self._partners = TimeFlow(context.runtime.layout).partners(self.component.name)
        self._read_ahead = self._judge.options.read_ahead if self._partners else inf
        self._floor = NO_WATERMARK  # The least watermark of the partners.
        self._batches: list[tuple[float, int]] = []  # A heap of the watermark and size of each.
        self._ahead = self._since_checkpoint = 0  # The records in `_batches`, and the latest.
        self._is_restrained = False
        self._leading: set[str] = set()  # Those that were past the floor at the last checkpoint.

    def start(self) -> None:
        super().start()
        self._highest.restore((), [name for name in self._highest if not self._is_ours(name)])
        self._finished.highest = max(map(self._highest.peek, self._highest), default=EARLIEST)

    def _add(self, partition: Partition) -> None:
        super()._add(partition)
        name = partition.name
        self._clocks[name] = PartitionClock(name, self._highest.get(name, EARLIEST))
        self._unread.add(name)
        heappush(self._turns, self._turn_of(partition))

    def _turn_of(self, partition: Partition) -> tuple[int, int, Partition]:
        return self._clocks[partition.name].highest, next(self._serial), partition

    def _read_batch(self, limit: int) -> None:
        tried, has_read = [], False
        while self._turns and not has_read:
            partition = heappop(self._turns)[2]
            name, reader = partition
            clock = self._clocks[name]
            # A quiet one is still asked, or it would be taken for idle with records waiting.
            if self._is_restrained and name in self._leading and clock.quiet_since is None:
                continue
            rows = reader.next_batch(1 if name in self._unread else limit)
            if has_read := bool(rows):
                self._unread.discard(name)
                self._take(partition, clock, rows)
            elif not self._source.is_finite:
                clock.note_quiet(self._now())
            if reader.is_finished:
                self._partitions.remove(partition)
                self._finish(partition)
            else:
                tried.append(partition)
        for partition in tried:
            heappush(self._turns, self._turn_of(partition))
        if not self._partitions:
            self._finished.note_quiet(self._now())
        if not self._turns and self._since_checkpoint and self._has_to_wait():
            self._hurry()

    def _has_to_wait(self) -> bool:
        """Whether this task waits for the watermark to move, or another may, as this has ended."""
        shares_time = len(self.component.tasks) > 1 or len(self._partners) > 1
        return bool(self._partitions) or (self._source.is_finite and shares_time)

    def _take(self, partition: Partition, clock: PartitionClock, rows: Sequence[Any]) -> None:
        reader, judge, done = partition.reader, self._judge, 0
        clock.note_busy()
        self._finished.note_busy()
        for index, odd in judge.judge(clock, rows).items():
            self._emit(reader, rows[done:index], done)
            done = index + 1
            if isinstance(odd, StateError):
                self.reject(reader.locate(index), describe(rows[index]), str(odd))
            elif self._emit(reader, rows[index:done], index, LATE) and judge.late.note():
                judge.late.warn(f"{reader.locate(index)}: {judge.explain(odd)}")
        self._emit(reader, rows[done:] if done else rows, done)
        if self._partners:
            heappush(self._batches, (judge.watermark_of(clock), len(rows)))
            self._ahead += len(rows)
            self._is_restrained |= self._ahead > self._read_ahead
            self._since_checkpoint += len(rows)
            if self._since_checkpoint >= self._read_ahead:
                self._hurry()

    def _hurry(self) -> None:
        self._since_checkpoint = 0
        self.context.hurry()

    def _note_lag(self, partition: Partition) -> int:
        if lag := super()._note_lag(partition):
            self._clocks[partition.name].note_busy()  # It is behind, which is not to be idle.
        return lag

    def _note_position(self, partition: Partition) -> None:
        super()._note_position(partition)
        highest = self._clocks[partition.name].highest
        if highest != self._highest.get(partition.name, EARLIEST):
            self._highest[partition.name] = highest

    def _finish(self, partition: Partition) -> None:
        super()._finish(partition)
        self._unread.discard(partition.name)
        highest = self._clocks.pop(partition.name).highest
        self._finished.highest = max(self._finished.highest, highest)

    def _forget(self, name: str) -> None:
        super()._forget(name)
        if name in self._highest:
            del self._highest[name]

    def watermarks(self) -> Mapping[str, Progress]:
        judge, rest = self._judge, self._finished
        progress = [judge.progress(clock) for clock in list(self._clocks.values())]
        if not self._discover_at:
            progress.append(judge.progress(PartitionClock("")))
        elif self._source.is_finite:
            progress.append(finished([rest.highest]))
        else:  # Finished partitions hold nothing back, but more may be about to appear.
            idle_for = max(0, rest.quiet_for - judge.options.idle_secs)
            progress.append(Progress(inf, judge.watermark_of(rest), inf if progress else idle_for))
        return {self.component.name: reduce(Progress.join, progress)}

    def advance(self, watermarks: Mapping[str, float]) -> None:
        self._judge.advance(watermarks)
        self._floor = min((watermarks.get(n, NO_WATERMARK) for n in self._partners), default=inf)

    def skip_to(self, time: object) -> None:
        """For a harness: move each open partition's watermark up to `time`, as a record would."""
        options = self._judge.options
        for clock in self._clocks.values():
            clock.highest = max(clock.highest, options.field.read(time) + options.max_delay)

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        super().prepare(checkpoint, is_last)
        while self._batches and self._batches[0][0] <= self._floor:
            self._ahead -= heappop(self._batches)[1]
        self._is_restrained &= 2 * self._ahead > self._read_ahead
        watermark_of, self._since_checkpoint = self._judge.watermark_of, 0
        self._leading = {n for n, its in self._clocks.items() if watermark_of(its) > self._floor}
        if len(self._turns) < len(self._partitions):
            self._turns = list(map(self._turn_of, self._partitions))
            heapify(self._turns)

    def add_stats(self, stats: ComponentStats) -> None:
        super().add_stats(stats)
        self._judge.add_stats(stats, list(self._clocks.values()))


class TimedSpout(HeldAcks):
    """Stands between an ordinary spout and its task. The whole task is one partition."""

    def __init__(self, context: StateContext, task: Any) -> None:
        super().__init__(context, task)
        self._judge = SpoutClock(self)
        self._clock = PartitionClock(f"task {task.task_id}")
        self._emits_at_pause = -1

    def attach(self, instance: Any) -> None:
        instance._output = self
        vars(instance).pop("emit", None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.task, name)  # The rest of `SpoutOutput`.

    def emit(
        self, tup: Any, tup_id: object, stream: str | None, direct_task: int | None, *rest: Any
    ) -> Any:
        if stream not in (None, DEFAULT_STREAM):
            return self.task.emit(tup, tup_id, stream, direct_task, *rest)
        # The spout is not held in a pause, so its clock must not move until the tuple has left.
        moved = PartitionClock("", self._clock.highest)
        odd = self._judge.judge(moved, [tup]).get(0)
        if isinstance(odd, StateError):
            raise EmitError(f"{self.component.name!r} emitted a tuple in which {odd}")
        self._clock.note_busy()
        target = (stream, direct_task) if odd is None else (LATE, None)
        tasks = self.task.emit(tup, tup_id, *target, *rest)
        self._clock.highest = max(self._clock.highest, moved.highest)
        if odd is not None and self._judge.late.note():
            self._judge.late.warn(self._judge.explain(odd))
        return tasks

    def emit_many(
        self,
        rows: Iterable[Any],
        tup_ids: Iterable[object] | None,
        stream: str | None,
        direct_task: int | None,
    ) -> None:
        self.task.emit_many(rows, tup_ids, stream, direct_task, through=self.emit)

    def watermarks(self) -> Mapping[str, Progress]:
        name, task = self.component.name, self.task
        if task.finished and not task.pending:
            return {name: finished([self._clock.highest])}
        return {name: self._judge.progress(self._clock)}

    def advance(self, watermarks: Mapping[str, float]) -> None:
        self._judge.advance(watermarks)

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        """It is quiet only if it let a whole interval go by, with nothing to hold it up."""
        super().prepare(checkpoint, is_last)
        if self.task.emits == self._emits_at_pause and not self.task.pending:
            self._clock.note_quiet(self.context.runtime.now())
        self._emits_at_pause = self.task.emits

    def add_stats(self, stats: ComponentStats) -> None:
        self._judge.add_stats(stats, [] if self.task.finished else [self._clock])
