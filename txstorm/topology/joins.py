"""Joins of two streams by key.

Each is a stateful bolt with `time`, so it gets each key's tuples in the order of their times.
Whatever could match a tuple from before its time has therefore come already.
"""

import inspect
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar

from txstorm.errors import TopologyError
from txstorm.topology.class_checks import refuse_yield
from txstorm.topology.event_time import SECOND, micros_of, to_micros
from txstorm.topology.records import stream_fields
from txstorm.topology.stateful import StatefulBolt
from txstorm.topology.tuples import Tuple

LEFT, RIGHT = range(2)
_KEEPS_UNMATCHED = ("left", "full"), ("full",)  # For each side, the values of `how` that do.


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
        refuse_yield(cls, "process_match")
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

    def process(self, tup: Tuple) -> None:
        key, now = self._timers.key_of(tup), to_micros(self.current_time())
        side = self._timers.inputs.index(tup.origin)
        sides = self.state.get(key) or [[], []]  # Each has [time, values, is_matched]s.
        is_matched, (least, most) = False, self._reaches[1 - side]
        for other in sides[1 - side]:  # Oldest first. Those that have expired are gone already.
            if not least <= now - other[0] <= most:
                break
            is_matched = other[2] = True
            self._join(key, side, tup.values, self._row_of_side(1 - side, other[1]))
        if self._lifetimes[side]:
            self.state[key] = sides
            sides[side].append([now, tuple(tup.values), is_matched])
            if len(sides[side]) == 1:
                self.set_timer(key, (now + self._lifetimes[side]) / SECOND)
        elif not is_matched and self.how in _KEEPS_UNMATCHED[side]:
            self._join(key, side, tup.values, None)

    def process_timer(self, key: Any, at: float) -> None:
        """Drop the rows that nothing can match any more."""
        sides, now = self.state.get(key, ()), to_micros(at)
        for side, rows in enumerate(sides):
            count, lifetime = 0, self._lifetimes[side]
            for time, stored, is_matched in rows:
                if time + lifetime > now:
                    self.set_timer(key, (time + lifetime) / SECOND)
                    break
                count += 1
                if not is_matched and self.how in _KEEPS_UNMATCHED[side]:
                    self._join(key, side, self._row_of_side(side, stored), None)
            del rows[:count]
        if sides and not any(sides):
            del self.state[key]

    def _join(self, key: Any, side: int, values: Any, other: Any) -> None:
        if side == LEFT:
            self.process_match(key, values, other)
        else:
            self.process_match(key, other, values)

    @cached_property
    def _reaches(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """For each side, the least and the most by which a match may follow one of its tuples."""
        least, most = self._read_between()
        return (least, most), (-most, -least)

    @cached_property
    def _lifetimes(self) -> tuple[int, int]:
        """For how long each side's tuples are kept, or 0 if all their matches come before them.

        Of two tuples with the same time, the left comes first.
        """
        least, most = self._reaches[LEFT]
        return most + 1 if most >= 0 else 0, 1 - least if least < 0 else 0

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
