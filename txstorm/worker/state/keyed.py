"""The state of a `StatefulBolt`: its values, its timers, and when each key expires.

All three are tables by key, so they are packed, restored and rolled back alike. The queues that
say what is due next are built from the tables, and are never stored. This module goes by the wall
clock. `timed.py` puts event time in its place, and `windows.py` adds tables and a queue.
"""

from collections.abc import (
    Callable,
    Hashable,
    ItemsView,
    Iterable,
    Iterator,
    MutableMapping,
    Sequence,
    ValuesView,
)
from datetime import datetime
from enum import IntEnum
from math import floor, inf
from operator import itemgetter
from typing import Any

from txstorm.errors import StateError
from txstorm.topology.stateful import MAX_SECONDS, seconds_of
from txstorm.topology.tuples import Tuple
from txstorm.wire.native.values import UnsendableValue, is_scalar
from txstorm.worker.monitoring.stats import ComponentStats, describe
from txstorm.worker.routing.groupers import FieldsGrouper
from txstorm.worker.state.table import MISSING, Table
from txstorm.worker.state.task_state import StateContext, TaskState
from txstorm.worker.state.timers import TimerQueue
from txstorm.worker.tasks.attempt import open_attempt

_EXPIRY_STEPS = 64  # In a second. Keys that expire in the same step are queued together.


class Due(IntEnum):
    """What may be due. Of those with the same time, the first here goes first."""

    WINDOW = 1
    TIMER = 2
    EXPIRY = 3
    TUPLES = 4


class _Items(ItemsView[Any, Any]):
    _mapping: Table

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return ((key, self._mapping.read(key, False)) for key in self._mapping)


class _Values(ValuesView[Any]):
    _mapping: Table

    def __iter__(self) -> Iterator[Any]:
        return (self._mapping.read(key, False) for key in self._mapping)


class State(Table, MutableMapping[Any, Any]):
    """A bolt's `state`. Going through all of it does not put off any key's expiry."""

    def items(self) -> _Items:
        return _Items(self)

    def values(self) -> _Values:
        return _Values(self)

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def __repr__(self) -> str:
        return repr({key: self.peek(key) for key in self})


class KeyedState(TaskState):
    def __init__(self, context: StateContext, task: Any) -> None:
        super().__init__(context, task)
        self.has_ended = False
        """Whether the input has ended. Each timer is then due, but none that is set later."""
        self.values = State(self.check_key)
        self._times = Table(self.check_key)  # Each key's timers, as a tuple.
        self._expiries = Table()
        self.tables = {"state": self.values, "timers": self._times, "expiries": self._expiries}
        self._slot_tables: set[str] = set()
        self.queues = {Due.TIMER: TimerQueue(), Due.EXPIRY: TimerQueue()}
        self.inputs = list(self.component.inputs)
        self.key_getters = {
            stream: _getter(*map(stream.fields.index, grouping.key_fields))
            for stream, grouping in self.component.inputs.items()
        }
        self._rebuild_at = 0
        self._rules = rules = context.runtime.value_rules
        self._width = len(self.component.key_fields)
        self._has_every_key = self._width < 2 and len(self.component.tasks) == 1
        self._grouper = FieldsGrouper(self.component.tasks, list(range(self._width)), rules)
        self._ttl = inf
        if (ttl := self.component.component_class.state_ttl) is not None:
            self._ttl = seconds_of(ttl, "state_ttl")
        self.windows: Any = None
        if self.component.component_class._has_windows:
            from txstorm.worker.state.windows import make_windows

            self.windows = make_windows(self)
            self.queues = {Due.WINDOW: self.windows.queue, **self.queues}

    def make_queue(self) -> TimerQueue:
        return TimerQueue()

    def add_slots(self, name: str) -> Table:
        """Add a table whose keys are slots: each is one of the bolt's keys, and a time."""
        self._slot_tables.add(name)
        return self.tables.setdefault(name, Table(is_ordered=False))

    def key_of(self, tup: Tuple) -> Any:
        return self.key_getters[tup.origin](tup.values)

    def copy(self, value: Any) -> Any:
        return self._rules.detach([value])[0]

    def owners(self, table: str, keys: Sequence[Any]) -> Iterable[int] | None:
        if len(self.component.tasks) == 1:
            return None
        return map(self._owner, map(itemgetter(0), keys) if table in self._slot_tables else keys)

    def _owner(self, key: Any) -> int:
        if not self._width:
            return int(self.component.tasks[0])
        if self._width == 1:
            return self._grouper.choose((key,))[0]
        if not (isinstance(key, tuple) and len(key) == self._width):
            fields = ", ".join(self.component.key_fields)
            raise StateError(f"the key {describe(key)} must be a tuple of ({fields})")
        return self._grouper.choose(key)[0]

    def check_key(self, key: Any) -> None:
        if self._has_every_key and type(key) in (str, int):
            return
        if _holds_nan(key):
            raise StateError(f"the key {describe(key)} equals no other: use None in place of NaN")
        if not is_scalar(key):
            try:
                self._rules.packer.pack(key)
            except UnsendableValue as error:
                raise StateError(f"the key {describe(key)} holds {error}") from None
        if self._owner(key) != self.task.task_id:
            fields = list(self.component.key_fields)
            raise StateError(
                f"the key {describe(key)} belongs to another task of {self.component.name!r}: "
                + (f"use its input's {fields} as the key" if fields else "give it par=1")
            )

    def attach(self, instance: Any) -> None:
        instance.state, instance._timers = self.values, self
        stored = self.context.manifest.shapes.get(self.component.name)
        if stored is not None and stored.version < instance.state_version:
            for key, value in self.values.items():
                self.values[key] = instance.migrate(key, value, stored.version)
            if self.windows is not None:
                self.windows.migrate(
                    lambda key, value: instance.migrate(key, value, stored.version)
                )
        if self.windows is not None:
            self.windows.attach(instance)
        self._queue_timers()
        self._queue_expiries()
        if self._ttl < inf:
            self.values.on_use = self._put_off_expiry
        if self.task.may_retry:
            for table in self.tables.values():
                table.before_change = self._save_for_undo

    def _save_for_undo(self, table: Table, key: Any) -> None:
        attempt = open_attempt(self.task)
        if attempt is not None and (id(table), key) not in attempt.undo:
            value = table.peek(key)
            try:
                copy = value if value is MISSING else self.copy(value)
            except UnsendableValue as error:
                raise StateError(f"the state of the key {describe(key)} holds {error}") from None
            attempt.undo[id(table), key] = table.put_back, key, copy

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        if self.queues[Due.TIMER].size > self._rebuild_at and not self.has_ended:
            self._queue_timers()  # Cancelled timers stay in the queue until then.

    def add_stats(self, stats: ComponentStats) -> None:
        stats.keys = len(self.values) + len(self.windows or ())

    def current_time(self) -> float:
        return self.context.runtime.wall_clock()

    def set_timer(self, key: Hashable, at: float | datetime) -> None:
        seconds, times = _seconds(at), self._times.get(key, ())
        if seconds not in times:
            self._times[key] = (*times, seconds)
            if self._may_fire():
                self.queues[Due.TIMER].add(key, seconds)

    def _may_fire(self) -> bool:
        return not self.has_ended  # A timer that sets the next would never let the run end.

    def cancel_timer(self, key: Hashable, at: float | datetime) -> None:
        self.take_timer(key, _seconds(at))

    def take_timer(self, key: Hashable, at: float) -> bool:
        """Remove a timer, and say whether it was set."""
        times = self._times.peek(key)
        if times is MISSING or at not in times:
            return False
        if len(times) == 1:
            del self._times[key]
        else:
            self._times[key] = tuple(time for time in times if time != at)
        return True

    def _queue_timers(self) -> None:
        queue = self.make_queue()
        for key in self._times:
            for at in self._times.peek(key):
                queue.add(key, at)
        self.queues[Due.TIMER], self._rebuild_at = queue, 2 * queue.size + 1000

    def _queue_expiries(self) -> None:
        """The bolt may have gained or lost its `state_ttl` since the checkpoint."""
        for key in list(self._expiries):
            if self._ttl == inf:
                del self._expiries[key]
            else:
                self.queues[Due.EXPIRY].add(key, self._expiries.peek(key))
        for key in self.values if self._ttl < inf else ():
            if key not in self._expiries:
                self._put_off_expiry(key)

    def _put_off_expiry(self, key: Any) -> None:
        at = self.current_time() + self._ttl
        if (earlier := self._expiries.peek(key)) is MISSING:
            self.queues[Due.EXPIRY].add(key, floor(at * _EXPIRY_STEPS) / _EXPIRY_STEPS)
        if earlier is MISSING or earlier < at:
            self._expiries[key] = at

    def expire(self, key: Any) -> None:
        """The key's place in the queue has come up. Forget it, unless it was used meanwhile."""
        at = self._expiries.peek(key)
        if at is not MISSING and at > self.current_time():
            self.queues[Due.EXPIRY].add(key, at)
        elif at is not MISSING:
            self._expiries.put_back(key, MISSING)
            self.values.put_back(key, MISSING)

    def before_call(self, key: Any) -> None:
        """A timer of this key is about to fire, or its tuples to be given out."""

    def end_input(self) -> None:
        if not self.has_ended and self.windows is not None:
            self.windows.end_input()
        self.has_ended = True

    def earliest(self, kinds: Iterable[Due]) -> tuple[Due | None, float]:
        """Which of these queues has the next entry, and its time."""
        first, at = None, inf
        for due in kinds:
            queue = self.queues[due]
            if queue.size and (first is None or queue.next_at < at):
                first, at = due, queue.next_at
        return first, at

    def is_behind(self) -> bool:
        """Whether something is due that a checkpoint must wait for. Any thread may ask."""
        return False

    def seconds_to_wait(self, is_paused: bool) -> float:
        """Until `next_due` should be called. Any thread may ask."""
        if self.has_ended:
            return 0 if self._next_at_the_end() else inf
        if is_paused:  # The wall clock's timers stand still, so that the bolt goes quiet.
            return inf
        return self.earliest(self.queues)[1] - self.current_time()

    def next_due(self, is_paused: bool) -> Due | None:
        """The queue whose first entry is to be dealt with now, if any."""
        if self.has_ended:
            return self._next_at_the_end()
        return self.earliest(self.queues)[0] if self.seconds_to_wait(is_paused) <= 0 else None

    def _next_at_the_end(self) -> Due | None:
        return self.earliest(due for due in self.queues if due is not Due.EXPIRY)[0]


def _getter(*positions: int) -> Callable[[Any], Any]:
    return itemgetter(*positions) if positions else lambda values: None


def _holds_nan(key: Any) -> bool:
    return any(map(_holds_nan, key)) if isinstance(key, tuple | frozenset) else bool(key != key)


def _seconds(at: object) -> float:
    if isinstance(at, datetime) and at.utcoffset() is not None:
        return at.timestamp()
    if isinstance(at, int | float) and abs(at) < MAX_SECONDS:
        return float(at)  # Or another key's timer at that time could decide the type.
    raise StateError(f"a timer needs seconds since 1970, or a datetime with a zone, not {at!r}")
