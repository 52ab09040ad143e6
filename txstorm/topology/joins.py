"""Joins of two streams by key.

Each is a stateful bolt with `time`, so it gets each key's tuples in the order of their times.
Whatever could match a tuple from before its time has therefore come already.
"""

import inspect
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, ClassVar

from txstorm.errors import TopologyError
from txstorm.topology.event_time import SECOND, micros_of, to_micros
from txstorm.topology.records import stream_fields
from txstorm.topology.stateful import StatefulBolt
from txstorm.topology.tuples import Tuple

LEFT, RIGHT = range(2)


class Join(StatefulBolt):
    """The first of its two inputs is the left side. `state` and timers are not its own to use."""

    how: ClassVar[str] = "inner"
    """With "left", a left tuple that has no match is joined to None. With "full", so is a right."""
    on: ClassVar[Mapping[str, str]] = {}
    """For each field of the left side's key that the right side names otherwise, that name."""

    _hows: ClassVar[tuple[str, ...]]
    _timers: Any

    def process_match(self, key: Any, left: Any, right: Any) -> None:
        """Take the `values` of two tuples that match. They must not be changed."""
        raise NotImplementedError(f"{type(self).__name__} needs a process_match method")

    def _row_of_side(self, side: int, stored: Any) -> Any:
        return self._timers.inputs[side].values_type._make(stored)

    @classmethod
    def _check_place(cls, layout: Any) -> None:
        name = cls.__name__
        if cls.time is None:
            raise TopologyError(f"{name} needs a source of time: name a field, as in time = 'ts'")
        if cls.how not in cls._hows:
            raise TopologyError(f"{name}.how must be one of {list(cls._hows)}, not {cls.how!r}")
        if cls.process_match is Join.process_match:
            raise TopologyError(f"{name} needs a method named process_match")
        if any(map(inspect.iscoroutinefunction, (cls.process, cls.process_match))):
            raise TopologyError(f"{name} cannot be async: await in a later bolt")
        if len(layout.inputs) != 2:
            raise TopologyError(f"{name} is a join: give it two inputs, the left side first")
        (left, by_left), (right, by_right) = layout.inputs.items()
        if [cls.on.get(key, key) for key in by_left.key_fields] != list(by_right.key_fields):
            pairs = dict(zip(by_left.key_fields, by_right.key_fields, strict=True))
            raise TopologyError(
                f"{left} is keyed by {list(pairs)}, but {right} by {list(pairs.values())}: "
                f"group both alike, or if those are meant to match, give {name} on = {pairs}"
            )
        if left.declared_by and right.declared_by:
            for one, other in zip(by_left.key_fields, by_right.key_fields, strict=True):
                its = stream_fields(left.declared_by).get(one)
                theirs = stream_fields(right.declared_by).get(other)
                if its is not theirs and {its, theirs} <= {str, bytes, int, float}:
                    raise TopologyError(
                        f"the key {one!r} of {left} is {its.__name__}, but {other!r} of {right} "  # type: ignore[union-attr]
                        f"is {theirs.__name__}: convert one side first"  # type: ignore[union-attr]
                    )


class IntervalJoin(Join):
    """Joins each left tuple to each right tuple of its key whose time is near enough."""

    between: ClassVar[tuple[float | timedelta, float | timedelta]]
    """The least and the most seconds by which the right may follow the left. Both are included."""

    _hows = "inner", "left", "full"
    _has_finite_timers = True
    _between_micros: tuple[int, int] | None = None

    def process(self, tup: Tuple) -> None:
        key, now = self._timers.key_of(tup), to_micros(self.current_time())
        side = self._timers.inputs.index(tup.origin)
        sides = self.state.setdefault(key, [[], []])  # Each has [time, values, is_matched]s.
        row, (least, most) = [now, tuple(tup.values), False], self._reach_of_side(1 - side)
        for other in sides[1 - side]:  # Oldest first. Those that have expired are gone already.
            if not least <= now - other[0] <= most:
                break
            row[2] = other[2] = True
            stored = self._row_of_side(1 - side, other[1])
            pair = (tup.values, stored) if side == LEFT else (stored, tup.values)
            self.process_match(key, *pair)
        sides[side].append(row)
        if len(sides[side]) == 1:
            self.set_timer(key, self._expiry_of_row(side, now) / SECOND)

    def process_timer(self, key: Any, at: float) -> None:
        """Drop the rows that nothing can match any more."""
        sides, now = self.state.get(key, ()), to_micros(at)
        for side, rows in enumerate(sides):
            count = 0
            while count < len(rows) and self._expiry_of_row(side, rows[count][0]) <= now:
                count += 1
            for _, stored, is_matched in rows[:count]:
                if not is_matched and self.how in (("left", "full"), ("full",))[side]:
                    values = self._row_of_side(side, stored)
                    self.process_match(key, *((values, None) if side == LEFT else (None, values)))
            del rows[:count]
            if rows:
                self.set_timer(key, self._expiry_of_row(side, rows[0][0]) / SECOND)
        if sides and not any(sides):
            del self.state[key]

    def _reach_of_side(self, side: int) -> tuple[int, int]:
        """By how much a tuple of the other side may follow one of this side."""
        least, most = self._between_micros = self._between_micros or self._read_between()
        return (least, most) if side == LEFT else (-most, -least)

    def _expiry_of_row(self, side: int, micros: int) -> int:
        return micros + max(0, self._reach_of_side(side)[1]) + 1

    @classmethod
    def _read_between(cls) -> tuple[int, int]:
        between: Any = getattr(cls, "between", None)
        try:
            least, most = (
                micros_of(abs(each), "between", True) * (1 if each == abs(each) else -1)
                for each in between
            )
        except (TypeError, ValueError):
            least, most = 1, 0
        if least > most:
            raise TopologyError(
                f"{cls.__name__}.between must be the least and the most seconds by which the "
                f"right side follows the left, such as (0, 600), not {between!r}"
            )
        return least, most

    @classmethod
    def describe(cls, conf: Mapping[str, Any]) -> dict[str, str]:
        return {"join": f"between {tuple(each / SECOND for each in cls._read_between())}"}

    @classmethod
    def _hold_back(cls, watermark: int) -> int:
        return watermark - max(map(abs, cls._read_between())) - 1

    @classmethod
    def _check_place(cls, layout: Any) -> None:
        super()._check_place(layout)
        if cls.state_ttl is not None:
            raise TopologyError(f"{cls.__name__} frees its own state: remove its state_ttl")


class AsOfJoin(Join):
    """Joins each left tuple to its key's latest right tuple, from its own time or before.

    One right tuple is kept for each key, for `state_ttl` after its time, or else for ever.
    """

    _hows = "inner", "left"
    _takes_last_input_first = True

    def process(self, tup: Tuple) -> None:
        key = self._timers.key_of(tup)
        if tup.origin is self._timers.inputs[RIGHT]:
            self.state[key] = tuple(tup.values)
        elif key in self.state:
            self.process_match(
                key, tup.values, self._row_of_side(RIGHT, self._timers.values.peek(key))
            )
        elif self.how == "left":
            self.process_match(key, tup.values, None)

    @classmethod
    def describe(cls, conf: Mapping[str, Any]) -> dict[str, str]:
        return {"join": "as of"}
