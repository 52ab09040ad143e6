"""Makes the watermarks: how far event time has come at each timed spout.

A partition's watermark is its highest time less `max_delay`, and moves with each record. A record
below it is late. So whether a record is late depends only on its own partition, and not on how
fast any other is read. In each pause the leader takes the least over a spout's partitions, and
gives that to the bolts. An idle partition is left out, and may find that the others have passed it.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import inf
from typing import Any

from txstorm.errors import StateError
from txstorm.topology.event_time import EARLIEST, SECOND, show_time, to_micros
from txstorm.topology.layout import Layout
from txstorm.topology.specs import LATE
from txstorm.topology.time_flow import SpoutTime, TimeFlow
from txstorm.wire.native.control import Progress
from txstorm.wording import encodable, printable
from txstorm.worker.monitoring.stats import ComponentStats, LogThrottle, Watermark, log
from txstorm.worker.state.task_state import TaskState

NO_WATERMARK = EARLIEST / SECOND


class PartitionClock:
    def __init__(self, name: str, highest: int = EARLIEST) -> None:
        self.name, self.highest = name, highest
        self.quiet_since: float | None = None
        """When it was first found to have nothing left to read."""
        self.quiet_for = 0.0
        """For how long that is known to have lasted."""

    def note_quiet(self, now: float) -> None:
        self.quiet_since = now if self.quiet_since is None else self.quiet_since
        self.quiet_for = now - self.quiet_since

    def note_busy(self) -> None:
        self.quiet_since, self.quiet_for = None, 0.0


class LateRecords:
    """Counts what one task sends to its stream `late`."""

    def __init__(self, state: TaskState) -> None:
        runtime, self._name = state.context.runtime, state.component.name
        self._is_read = bool(runtime.layout.subscribers(state.component.streams[LATE]))
        self._throttle = LogThrottle(runtime.now)
        self._count = 0

    def note(self) -> bool:
        """Count one, and say whether to `warn` of it."""
        self._count += 1
        return not self._is_read and self._throttle.allows()

    def warn(self, cause: str) -> None:
        log.warn(
            "{component!r} left out a late record: {cause}. "
            'To keep each one, give a sink inputs=[{component}["late"]]',
            component=self._name,
            cause=printable(cause),
        )

    def add_stats(self, stats: ComponentStats) -> None:
        stats.late, stats.late_unread = self._count, 0 if self._is_read else self._count


class SpoutClock:
    """Judges the times of one task of a timed spout."""

    def __init__(self, state: TaskState) -> None:
        self.options = SpoutTime(state.component)
        self.late = LateRecords(state)
        self.given = EARLIEST
        """The spout's watermark, as bolts were last given it."""
        self._name = state.component.name
        self._wall_clock = state.context.runtime.wall_clock

    def advance(self, watermarks: Mapping[str, float]) -> None:
        self.given = to_micros(watermarks.get(self._name, NO_WATERMARK))

    def judge(self, clock: PartitionClock, rows: Sequence[Any]) -> dict[int, int | StateError]:
        """Move `clock` on. Return, by index, each late row's time and each bad row's error."""
        field, delay = self.options.field, self.options.max_delay
        highest, latest = clock.highest, self._latest()
        least = max(self.given, highest - delay)
        odd: dict[int, int | StateError] = {}
        for index, row in enumerate(rows):
            try:
                try:
                    micros = field.read(row[field.position])
                except (TypeError, LookupError):  # An instance of a typed stream's class.
                    micros = field.read(getattr(row, field.name, None))
            except StateError as error:
                odd[index] = error
                continue
            if not least <= micros <= latest:
                odd[index] = micros
            if highest < micros <= latest:
                highest = micros
                if micros - delay > least:
                    least = micros - delay
        clock.highest = highest
        return odd

    def _latest(self) -> int:
        # A harness's clock starts in 1970, and its tests have times of today.
        return to_micros(max(self._wall_clock(), time.time())) + self.options.max_ahead

    def explain(self, micros: int) -> str:
        cause = "over max_ahead in the future" if micros > self._latest() else "over max_delay late"
        return f"its time, {show_time(micros)}, is {cause}"

    def watermark_of(self, clock: PartitionClock) -> float:
        return max(EARLIEST, clock.highest - self.options.max_delay) / SECOND

    def _is_idle(self, clock: PartitionClock) -> bool:
        return clock.quiet_for >= self.options.idle_secs

    def progress(self, clock: PartitionClock) -> Progress:
        watermark = self.watermark_of(clock)
        if self._is_idle(clock):
            return Progress(inf, watermark, clock.quiet_for - self.options.idle_secs)
        return Progress(watermark, watermark, 0)

    def add_stats(self, stats: ComponentStats, clocks: Sequence[PartitionClock]) -> None:
        self.late.add_stats(stats)
        active = [clock for clock in clocks if not self._is_idle(clock)]
        last = min(active, key=lambda clock: clock.highest, default=None)
        stats.watermark = Watermark(
            time=known(self.given / SECOND),
            held_by=None if last is None else encodable(last.name),
            held_at=None if last is None else known(self.watermark_of(last)),
            quiet_for=0 if last is None else last.quiet_for,
            partitions=len(clocks),
            idle=len(clocks) - len(active),
        )


def known(watermark: float) -> float | None:
    return watermark if watermark > NO_WATERMARK else None


def finished(highest: Iterable[int]) -> Progress:
    return Progress(inf, max(highest, default=EARLIEST) / SECOND, inf)


class Watermarks:
    """The leader's part: from each spout's progress to the watermark that bolts are given."""

    def __init__(self, layout: Layout) -> None:
        self._partners = cache(TimeFlow(layout).partners)
        self._moved_at = inf

    def move(
        self, given: Mapping[str, float], progress: Mapping[str, Progress], now: float
    ) -> dict[str, float]:
        elapsed, self._moved_at = max(0, now - self._moved_at), now
        # A spout with no partitions counts, until it has been without for its `idle_secs`.
        active = {name for name, its in progress.items() if not its.idle_for}
        own = {}
        for name, (held_at, reached, idle_for) in progress.items():
            before = given.get(name, NO_WATERMARK)
            if held_at < inf or idle_for == inf:
                own[name] = max(before, held_at if held_at < inf else reached)
            elif max(before, reached) > NO_WATERMARK:  # All are idle: keep up with the wall clock.
                # While it follows another, that clock would take it ahead, and make records late.
                step = 0 if active & self._partners(name) else min(elapsed, idle_for)
                own[name] = max(before + step, reached + idle_for)
            else:
                own[name] = NO_WATERMARK
        moved = dict(own)
        for name in own.keys() - active:
            # A spout that holds nothing back follows the others. When all have finished, each is
            # thus at the highest time of all the input, whatever the pace was.
            partners = {name, *self._partners(name)}
            have_finished = all(progress[other].idle_for == inf for other in partners)
            leading = max(own[other] for other in (own if have_finished else partners))
            moved[name] = max(
                own[name], min(map(own.__getitem__, partners & active), default=leading)
            )
        return {name: to_micros(at) / SECOND for name, at in moved.items() if at > NO_WATERMARK}
