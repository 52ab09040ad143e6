"""Keeps a `WindowedBolt`'s accumulators, and closes each window when its time comes.

The accumulators are in tables of the bolt's keyed state, so they are checkpointed, dealt out afresh
and rolled back with the rest. As for timers, the queue of what closes next is built from the
tables, and whoever takes an entry from it checks that the entry still stands.

A slot is a key and a time, in microseconds. A window's bounds take the form of its tuples' times,
which is stored only if it is not a plain number.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from math import inf
from operator import itemgetter
from typing import Any

from txstorm.topology.event_time import EARLIEST, NUMBER, SECOND, TimeField, micros_of, to_micros
from txstorm.topology.tuples import Tuple
from txstorm.topology.windows import CountWindow, Session, Window, WindowedBolt
from txstorm.wire.native.values import is_scalar
from txstorm.worker.state.table import MISSING, Table
from txstorm.worker.state.timers import TimerQueue

_START, _END, _ACCUMULATOR, _FORM, _COUNT = range(5)  # The items of an entry in `_ListedWindows`.
_SECOND = SECOND  # Compiled, this is a C variable.


class Windows:
    """`state` is the bolt's `KeyedState`."""

    _bolt: Any

    def __init__(self, state: Any) -> None:
        self.queue = TimerQueue()
        self.early_at = inf
        """When `process_early` is next due, by the worker's steady clock."""
        cls = state.component.component_class
        self._state, self._kind = state, cls.window
        self._fields: dict[Any, TimeField] = {} if cls.time is None else state.fields
        self._key_getters = state.key_getters
        self._may_be_late = not cls._sorts_tuples()
        self._latest = EARLIEST  # By the wall clock, which may be set back.
        self._early_secs = cls.early_secs and micros_of(cls.early_secs, "") / SECOND
        self._changed: set[Any] = set()
        write = next(iter(self._fields.values()), TimeField("", 0, "s")).write
        self._window = lru_cache(64)(
            lambda start, end, form: Window(write(start, form), write(end, form))
        )

    def attach(self, bolt: Any) -> None:
        self._bolt = bolt
        bolt._add_to_windows = self._take if self._fields else self._take_now
        if type(bolt).process is WindowedBolt.process:
            bolt.process = bolt._add_to_windows  # Saves a call for each tuple.

    def _take(self, tup: Tuple) -> None:
        state, field = self._state, self._fields[tup.origin]
        micros = field.read(tup.values[field.position])
        if self._may_be_late:
            watermark = state.watermark
            if micros < watermark and self._is_late(micros, watermark):
                state.turn_away(tup)
                return
            state.now = micros / _SECOND
        self._add(self._key_getters[tup.origin](tup.values), micros, field.form, tup)

    def _take_now(self, tup: Tuple) -> None:
        self._latest = max(self._latest, to_micros(self._state.current_time()))
        self._add(self._state.key_of(tup), self._latest, NUMBER, tup)

    def close_next(self, limit: int) -> None:
        """Close at most `limit` of the windows that are first in the queue."""
        at = self.queue.next_at
        if at < inf:
            self._latest = max(self._latest, to_micros(at))
        self._close(self.queue.pop_many(limit), at)

    def end_input(self) -> None:
        """Queue whatever has been waiting for no particular time."""

    def _note_change(self, what: Any) -> None:
        if not self._changed:
            self.early_at = self._state.context.runtime.now() + self._early_secs
        self._changed.add(what)

    def show_early(self) -> None:
        changed, self._changed, self.early_at = self._changed, set(), inf
        for key, window, accumulator in self._peek(changed):
            self._bolt.process_early(key, window, self._copy(accumulator))

    def _check_key(self, key: Any) -> None:
        """A tuple's key has been routed here, so a plain one needs no check."""
        if type(key) is not str and type(key) is not int:
            self._state.check_key(key)

    def _copy(self, value: Any) -> Any:
        return value if is_scalar(value) else self._state.copy(value)

    def _is_late(self, micros: int, watermark: int) -> bool:
        """Whether a time behind the watermark belongs in a window that may have closed."""
        return True

    def _add(self, key: Any, micros: int, form: int, tup: Tuple) -> None:
        raise NotImplementedError

    def _close(self, due: list[Any], at: float) -> None:
        raise NotImplementedError

    def _peek(self, changed: Iterable[Any]) -> Iterator[tuple[Any, Window, Any]]:
        raise NotImplementedError

    def migrate(self, convert: Callable[[Any, Any], Any]) -> None:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError


class _FixedWindows(Windows):
    """Tumbling windows, and sliding ones with no `merge`. Each has the slot of its end."""

    def __init__(self, state: Any) -> None:
        super().__init__(state)
        self._accumulators: Table = state.add_slots("windows")
        self._forms: Table = state.add_slots("forms")
        self._open = self._accumulators
        self._length, self._every = self._kind.length, self._kind.every
        self._first_end = self._kind.first_end_after(0)
        self._share_end(self._first_end)

    def _share_end(self, end: int) -> None:
        """Most tuples are in the same window as the last, so its end is made an object once."""
        self._last_end, self._shared_end, self._shared_at = end, end, end / SECOND

    def attach(self, bolt: Any) -> None:
        super().attach(bolt)
        for slot in self._open:
            self.queue.add(slot, slot[1] / SECOND)

    def _is_late(self, micros: int, watermark: int) -> bool:
        return bool(self._kind.first_end_after(micros) <= watermark)

    def _add(self, key: Any, micros: int, form: int, tup: Tuple) -> None:
        accumulators, every = self._accumulators, self._every
        end = micros + every - (micros - self._first_end) % every
        while end - self._length <= micros:
            if end != self._last_end:
                self._share_end(end)
            slot = key, self._shared_end
            accumulator = accumulators.read(slot, False)
            if accumulator is not MISSING:
                accumulators[slot] = self._bolt.add(accumulator, tup)
            else:
                self._check_key(key)
                accumulator = self._bolt.add(None, tup)
                # It may be one of the tuple's own values, which overlapping windows must not share.
                is_shared = every != self._length
                accumulators[slot] = self._copy(accumulator) if is_shared else accumulator
                self.queue.add(slot, self._shared_at)
            if form and form > self._forms.get(slot, NUMBER):
                self._forms[slot] = form
            if self._early_secs:
                self._note_change(slot)
            end += every

    def _close(self, due: list[Any], at: float) -> None:
        accumulators, forms, process = self._accumulators, self._forms, self._bolt.process_window
        end = due[0][1]
        window, has_forms = self._window(end - self._length, end, NUMBER), bool(forms)
        for slot in due:
            if (accumulator := accumulators.take(slot)) is MISSING:
                continue
            if has_forms and (form := forms.take(slot)) is not MISSING:
                process(slot[0], self._window(end - self._length, end, form), accumulator)
            else:
                process(slot[0], window, accumulator)

    def _peek(self, changed: Iterable[Any]) -> Iterator[tuple[Any, Window, Any]]:
        for key, end in changed:
            if (accumulator := self._accumulators.peek((key, end))) is not MISSING:
                form = self._forms.get((key, end), NUMBER)
                yield key, self._window(end - self._length, end, form), accumulator

    def migrate(self, convert: Callable[[Any, Any], Any]) -> None:
        for slot in self._accumulators:
            self._accumulators[slot] = convert(slot[0], self._accumulators.peek(slot))

    def __len__(self) -> int:
        return len(self._accumulators)


class _PanedWindows(_FixedWindows):
    """Sliding windows that are merged from panes, which do not overlap.

    Each pane has the slot of its end, and is listed in `_open` under the first window that it is
    in. As a window closes, it hands on to the next the panes that they share. So a pane with no
    tuples costs nothing.
    """

    def __init__(self, state: Any) -> None:
        super().__init__(state)
        self._open = state.add_slots("open")
        self._pane = self._kind.pane

    def _add(self, key: Any, micros: int, form: int, tup: Tuple) -> None:
        slot = key, micros + self._pane - (micros - self._first_end) % self._pane
        accumulator = self._accumulators.read(slot, False)
        if accumulator is MISSING:
            self._check_key(key)
            self._accumulators[slot] = self._bolt.add(None, tup)
            self._list_panes((key, self._kind.first_end_after(micros)), (slot[1],))
        else:
            self._accumulators[slot] = self._bolt.add(accumulator, tup)
        if form and form > self._forms.get(slot, NUMBER):
            self._forms[slot] = form
        if self._early_secs:
            self._note_change(slot)

    def _list_panes(self, slot: tuple[Any, int], ends: tuple[int, ...]) -> None:
        if (listed := self._open.peek(slot)) is MISSING:
            listed = ()
            self.queue.add(slot, slot[1] / SECOND)
        self._open[slot] = listed + ends

    def _find_panes(self, key: Any, end: int) -> list[tuple[Any, int]]:
        """Those of a window to which earlier ones have yet to hand on theirs."""
        ends = range(end - self._length + self._pane, end + 1, self._pane)
        return [(key, it) for it in ends if self._accumulators.peek((key, it)) is not MISSING]

    def _merge(self, panes: list[tuple[Any, int]], end: int) -> tuple[Window, Any]:
        accumulator = self._copy(self._accumulators.peek(panes[0]))
        for pane in panes[1:]:
            accumulator = self._bolt.merge(accumulator, self._copy(self._accumulators.peek(pane)))
        form = max([self._forms.get(pane, NUMBER) for pane in panes]) if self._forms else NUMBER
        return self._window(end - self._length, end, form), accumulator

    def _close(self, due: list[Any], at: float) -> None:
        for key, end in due:
            if (listed := self._open.take((key, end))) is MISSING:
                continue
            ends = sorted(listed)
            panes = [(key, it) for it in ends]
            window, accumulator = self._merge(panes, end)
            done = bisect_right(ends, end + self._every - self._length)
            for pane in panes[:done]:
                self._accumulators.take(pane)
                self._forms.take(pane)
            if done < len(ends):
                self._list_panes((key, end + self._every), tuple(ends[done:]))
            self._bolt.process_window(key, window, accumulator)

    def _peek(self, changed: Iterable[Any]) -> Iterator[tuple[Any, Window, Any]]:
        first_end_after = self._kind.first_end_after
        windows = {
            (key, end)
            for key, pane in changed
            for end in range(
                first_end_after(max(pane - 1, self._latest)),
                pane - self._pane + self._length + 1,
                self._every,
            )
        }
        for key, end in windows:
            if panes := self._find_panes(key, end):
                yield key, *self._merge(panes, end)


class _ListedWindows(Windows):
    """Windows whose bounds their tuples decide. Each key has a list of entries, earliest first."""

    def __init__(self, state: Any) -> None:
        super().__init__(state)
        self._entries = state.tables["windows"] = Table(state.check_key)
        self._queued: dict[Any, float] = {}  # The time of each key's one valid place in the queue.

    def attach(self, bolt: Any) -> None:
        super().attach(bolt)
        for key in self._entries:
            self._queue(key, self._entries.peek(key)[0][_END])

    def _queue(self, key: Any, end: int | None) -> None:
        """An end that has moved later is found when the earlier one comes up."""
        if end is not None and end / SECOND < self._queued.get(key, inf):
            self._queued[key] = end / SECOND
            self.queue.add(key, end / SECOND)

    def _store(self, key: Any, entries: list[Any]) -> None:
        if entries:
            self._entries[key] = entries
            self._queue(key, entries[0][_END])
        elif key in self._entries:
            del self._entries[key]

    def _close(self, due: list[Any], at: float) -> None:
        for key in due:
            if self._queued.get(key, inf) != at:
                continue
            self._queued.pop(key, None)
            entries = self._entries.get(key, [])
            while entries and (at == inf or entries[0][_END] / SECOND <= at):
                self._process(key, entries.pop(0))
            self._store(key, entries)

    def _process(self, key: Any, entry: list[Any]) -> None:
        self._bolt.process_window(key, self._window_of(entry), entry[_ACCUMULATOR])

    def _window_of(self, entry: list[Any]) -> Window:
        end = entry[_END]
        if end is None:
            end = max(entry[_START], to_micros(self._state.current_time()))
        return self._window(entry[_START], end, entry[_FORM])

    def _peek(self, changed: Iterable[Any]) -> Iterator[tuple[Any, Window, Any]]:
        for key in changed:
            for entry in self._entries.peek(key) if key in self._entries else ():
                yield key, self._window_of(entry), entry[_ACCUMULATOR]

    def migrate(self, convert: Callable[[Any, Any], Any]) -> None:
        for key in self._entries:
            for entry in self._entries[key]:
                entry[_ACCUMULATOR] = convert(key, entry[_ACCUMULATOR])

    def __len__(self) -> int:
        return len(self._entries)


class _Sessions(_ListedWindows):
    def _add(self, key: Any, micros: int, form: int, tup: Tuple) -> None:
        sessions, end = self._entries.get(key, []), micros + self._kind.gap
        place = bisect_right(sessions, micros, key=itemgetter(_END))
        if place == len(sessions) or sessions[place][_START] >= end:
            sessions.insert(place, [micros, end, self._bolt.add(None, tup), form])
        else:
            session = sessions[place]
            accumulator = self._bolt.add(session[_ACCUMULATOR], tup)
            # No session is shorter than the gap, so a tuple can bridge only two.
            if place + 1 < len(sessions) and sessions[place + 1][_START] < end:
                _, end, other, other_form = sessions[place + 1]
                accumulator, form = self._bolt.merge(accumulator, other), max(form, other_form)
                del sessions[place + 1]
            start, end = min(session[_START], micros), max(session[_END], end)
            sessions[place] = [start, end, accumulator, max(form, session[_FORM])]
        self._store(key, sessions)
        if self._early_secs:
            self._note_change(key)


class _CountWindows(_ListedWindows):
    """An entry's end is when it will close if it is not full, or None."""

    def _add(self, key: Any, micros: int, form: int, tup: Tuple) -> None:
        entries, kind = self._entries.get(key, []), self._kind
        if not entries or entries[-1][_COUNT] == kind.every:
            entries.append([micros, kind.within and micros + kind.within, None, form, 0])
        for entry in entries:
            accumulator = self._bolt.add(entry[_ACCUMULATOR], tup)
            is_shared = not entry[_COUNT] and kind.every < kind.size
            entry[_ACCUMULATOR] = self._copy(accumulator) if is_shared else accumulator
            entry[_COUNT] += 1
        if entries[0][_COUNT] == kind.size:
            entries[0][_END] = micros
            self._process(key, entries.pop(0))
        self._store(key, entries)
        if self._state.has_ended and kind.within is None:
            self.queue.add(key, inf)
        if self._early_secs:
            self._note_change(key)

    def end_input(self) -> None:
        for key in self._entries if self._kind.within is None else ():
            self.queue.add(key, inf)


def make_windows(state: Any) -> Windows:
    cls = state.component.component_class
    if isinstance(cls.window, Session):
        return _Sessions(state)
    if isinstance(cls.window, CountWindow):
        return _CountWindows(state)
    return _PanedWindows(state) if cls._has_panes() else _FixedWindows(state)
