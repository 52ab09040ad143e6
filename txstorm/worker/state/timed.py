"""The state of a `StatefulBolt` that has `time`.

Tuples from different partitions arrive in any order, and timers fire only when a pause moves the
watermark. If the bolt saw that, its results would depend on pace. So each tuple waits in a table
until the watermark has passed it. Tuples, timers and expiries are then given out in the order of
their times, and the bolt's clock shows the time of each in turn.

The last watermark of finite input is its highest time. After that, the end of input makes all that
is left due, except for a timer that another of those timers sets: such a chain might never end.
"""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any

from txstorm.topology.event_time import EARLIEST, SECOND, show_time
from txstorm.topology.specs import LATE
from txstorm.topology.time_flow import TimeFlow
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.worker.monitoring.stats import ComponentStats, Watermark
from txstorm.worker.state.keyed import Due, KeyedState
from txstorm.worker.state.table import MISSING
from txstorm.worker.state.task_state import StateContext
from txstorm.worker.state.timers import TimerQueue
from txstorm.worker.state.watermarks import LateRecords, known


class TimedState(KeyedState):
    def __init__(self, context: StateContext, task: Any) -> None:
        self._flow = TimeFlow(context.runtime.layout)
        self.fields = self._flow.fields(task.component)
        self.watermark = EARLIEST
        """In microseconds. The reactor sets it."""
        self.now = self._clock = EARLIEST / SECOND
        super().__init__(context, task)
        self._caught_up_to = EARLIEST
        self._is_over = self._is_last_timer = False
        self._feeder: str | None = None
        self._held = self.add_slots("held")  # A list of (input's index, values) for each.
        self.queues[Due.TUPLES] = TimerQueue()
        self._late = LateRecords(self)

    def make_queue(self) -> TimerQueue:
        """With no key, calls for one key may use another's state, so their order must be fixed."""
        return TimerQueue(None if self.component.key_fields else self._pack)

    def _pack(self, value: Any) -> bytes:
        return bytes(self._rules.packer.pack([value]))

    def attach(self, instance: Any) -> None:
        super().attach(instance)
        for slot in self._held:
            self.queues[Due.TUPLES].add(slot, slot[1] / SECOND)

    def current_time(self) -> float:
        return self.now

    def advance(self, watermarks: Mapping[str, float]) -> None:
        watermark, self._feeder = self._flow.watermark(self.component, watermarks)
        if self.task.instance is None:  # It is restored, and all before this has been done.
            self._caught_up_to = watermark
            self.now = self._clock = watermark / SECOND
        self.watermark = watermark

    def hold(self, tup: Tuple) -> bool:
        """Keep `tup` until its time comes, or say that it is late. Raises `StateError`."""
        field = self.fields[tup.origin]
        micros = field.read(tup.values[field.position])
        if micros < self.watermark:
            return False
        slot = self.key_of(tup), micros
        if (held := self._held.read(slot, False)) is MISSING:
            self.check_key(slot[0])
            self._held[slot] = held = []
            self.queues[Due.TUPLES].add(slot, micros / SECOND)
        held.append((self.inputs.index(tup.origin), tuple(tup.values)))
        return True

    def release(self, slot: Any) -> list[Tuple]:
        """The tuples of one key and time: by input, and within one input by their values."""
        held = self._held.take(slot)
        if len(held) > 1:
            held.sort(key=self._pack)  # Values need have no order of their own.
            with suppress(TypeError, ValueError, ArithmeticError):
                held = sorted(held)
            sign = -1 if self.task.instance._takes_last_input_first else 1
            held.sort(key=lambda each: sign * each[0])
        components, tups = self.context.runtime.layout.components, []
        for index, values in held:
            stream = self.inputs[index]
            sender = components[stream.component].tasks[0]
            tups.append(new_tuple(stream, sender, stream.values_type._make(values), 0))
        return tups

    def turn_away(self, tup: Tuple) -> None:
        """Send a tuple to the stream `late`."""
        self.task.emit([tup.component, tup.stream, list(tup.values)], LATE, None, None, False)
        if self._late.note():
            field = self.fields[tup.origin]
            self._late.warn(
                f"its {field.name!r}, {show_time(field.read(tup.values[field.position]))}, "
                f"is behind the watermark from {self._feeder!r}"
            )

    def is_behind(self) -> bool:
        return self._caught_up_to != self.watermark

    def seconds_to_wait(self, is_paused: bool) -> float:
        is_ending = self.has_ended and not self._is_over
        return 0 if is_ending or self.is_behind() or self._find_due(self.watermark) else inf

    def next_due(self, is_paused: bool) -> Due | None:
        watermark = self.watermark
        if (due := self._find_due(watermark)) is None:
            self.now = self._clock = watermark / SECOND
            self._is_over = self.has_ended
            self._caught_up_to = watermark
        else:
            at = self.queues[due].next_at
            self.now = self._clock = max(self._clock, at) if at < inf else watermark / SECOND
        self._is_last_timer = due is Due.TIMER and self.now > watermark / SECOND
        return due

    def _find_due(self, watermark: int) -> Due | None:
        limit = watermark / SECOND
        due, at = self.earliest(self.queues)
        if at < limit or (at == limit and due is not Due.TUPLES):
            return due
        if not self.has_ended:
            return None
        # Expiry stops with the last call. Where that is must not depend on the task's other keys.
        other = self._next_at_the_end()
        return other if other is None or self.component.key_fields else due

    def before_call(self, key: Any) -> None:
        if self.has_ended and self.component.key_fields:
            self.expire(key)

    def _may_fire(self) -> bool:
        if self.task.instance is not None and self.task.instance._has_finite_timers:
            return True
        return not (self.has_ended and (self._is_over or self._is_last_timer))

    def add_stats(self, stats: ComponentStats) -> None:
        super().add_stats(stats)
        stats.keys += len(self._held)
        self._late.add_stats(stats)
        time = known(self.watermark / SECOND)
        stats.watermark = Watermark(time=time, held_by=self._feeder, held_at=time)
