"""Each grouping at work: which of a bolt's tasks get a tuple."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from random import Random
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.groupings import Choose, Grouping
from txstorm.topology.hashing import as_int32, fold, java_hash, text_hash
from txstorm.topology.streams import OutputStream
from txstorm.worker.value_rules import ValueRules

_LEAST_SHARE = 0.01  # A full task still gets this share of its turns: its report may be old.
_MULTIPLIER, _STATE_MASK = 0x5DEECE66D, 2**48 - 1  # Of Java's random numbers.
_new_tuple = tuple.__new__  # A named tuple's own `__new__` is written in Python.


class Grouper:
    """Picks the same tasks every time. What `choose` returns is shared: do not change it."""

    def __init__(self, tasks: Sequence[int]) -> None:
        self._tasks = list(tasks)
        self._singles = [[task] for task in tasks]

    def choose(self, values: Sequence[Any]) -> list[int]:
        return self._tasks


class ShuffleGrouper(Grouper):
    """Deals tuples out in turn, in an order of its own so that senders do not move in step."""

    def __init__(self, tasks: Sequence[int]) -> None:
        super().__init__(Random().sample(tasks, len(tasks)))
        self._turn = 0

    def choose(self, values: Sequence[Any]) -> list[int]:
        self._turn += 1
        return self._singles[self._turn % len(self._singles)]


class LoadAwareGrouper(ShuffleGrouper):
    """A shuffle in which each task misses turns in proportion to how full it is."""

    def __init__(self, tasks: Sequence[int], loads: dict[int, float]) -> None:
        super().__init__(tasks)
        self._loads = loads
        self._owed = dict.fromkeys(tasks, 0.0)

    def choose(self, values: Sequence[Any]) -> list[int]:
        while True:
            chosen = ShuffleGrouper.choose(self, values)
            task = chosen[0]
            load = self._loads.get(task, 0.0)
            owed = self._owed[task] + (1 - load if 0 <= load < 1 - _LEAST_SHARE else _LEAST_SHARE)
            self._owed[task] = owed % 1
            if owed >= 1:
                return chosen


class FieldsGrouper(Grouper):
    def __init__(self, tasks: Sequence[int], positions: list[int], rules: ValueRules) -> None:
        super().__init__(tasks)
        self._positions = positions
        self._rules = rules

    def choose(self, values: Sequence[Any]) -> list[int]:
        code = 1
        for position in self._positions:
            key = values[position]
            code = fold(code, text_hash(key) if type(key) is str else self._rules.hash(key))
        return self._singles[as_int32(code) % len(self._singles)]


class PartialKeyGrouper(Grouper):
    """As in Storm 2: the key seeds a draw of two tasks, and the less used task wins."""

    def __init__(self, tasks: Sequence[int], positions: list[int], rules: ValueRules) -> None:
        super().__init__(tasks)
        self._positions = positions
        self._rules = rules
        self._uses = [0] * len(tasks)
        self._draws = JavaRandom()

    def choose(self, values: Sequence[Any]) -> list[int]:
        draws = self._draws
        draws.seed(as_int32(self._hash_key(values)))
        first = draws.next_int(len(self._tasks))
        second = draws.next_int(len(self._tasks))
        if second == first:
            second = (second + 1) % len(self._tasks)
        chosen = first if self._uses[first] <= self._uses[second] else second
        self._uses[chosen] += 1
        return self._singles[chosen]

    def _hash_key(self, values: Sequence[Any]) -> int:
        """Java's hash of an array of bytes, which has four for the hash of each field."""
        if not self._positions:
            if type(values[0]) is str:
                return java_hash(values[0].encode("utf-8", "replace"))
            return java_hash(self._rules.partial_key(values[0]))
        code = 1
        for position in self._positions:
            field = self._rules.hash(values[position])
            for shift in range(24, -8, -8):
                code = fold(code, ((field >> shift & 0xFF) ^ 0x80) - 0x80)  # Bytes are signed.
        return code


class JavaRandom:
    """The sequence that `java.util.Random` documents."""

    def seed(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) & _STATE_MASK

    def next_int(self, bound: int) -> int:
        while True:
            self._state = (self._state * _MULTIPLIER + 0xB) & _STATE_MASK
            bits = self._state >> 17
            if bound & (bound - 1) == 0:
                return bound * bits >> 31
            if (bits - bits % bound + bound - 1) >> 31 == 0:
                return bits % bound


class CustomGrouper(Grouper):
    def __init__(self, tasks: Sequence[int], stream: OutputStream, choose: Choose) -> None:
        super().__init__(tasks)
        self._offered = tasks
        self._single_of = dict(zip(tasks, self._singles, strict=True))
        self._stream = stream
        self._choose = deepcopy(choose)

    def choose(self, values: Sequence[Any]) -> list[int]:
        chosen = self._choose(_new_tuple(self._stream.values_type, values), self._offered)
        if type(chosen) is int and chosen in self._single_of:
            return self._single_of[chosen]
        tasks: list[int] = [chosen] if isinstance(chosen, int) else list(chosen)
        for task in tasks:
            if task not in self._offered:
                raise EmitError(
                    f"the custom grouping of {self._stream} chose {task!r}: "
                    f"it must return task ids out of {self._tasks}"
                )
        return [int(task) for task in tasks]


def make_grouper(
    grouping: Grouping,
    stream: OutputStream,
    tasks: range,
    local_tasks: Collection[int],
    rules: ValueRules,
    loads: dict[int, float] | None,
) -> Grouper:
    positions = [stream.fields.index(field) for field in grouping.key_fields]
    if grouping.choose is not None:
        return CustomGrouper(tasks, stream, grouping.choose)
    if grouping.kind == "all":
        return Grouper(tasks)
    if grouping.kind == "global" or len(tasks) == 1:
        return Grouper(tasks[:1])
    if grouping.kind == "fields":
        return FieldsGrouper(tasks, positions, rules)
    if grouping.kind == "partial_key":
        return PartialKeyGrouper(tasks, positions, rules)
    targets: Sequence[int] = tasks
    if grouping.kind == "local_or_shuffle":
        targets = [task for task in tasks if task in local_tasks] or tasks
    elif grouping.kind != "shuffle":
        raise NotImplementedError(f"there is no grouper for the {grouping.kind} grouping")
    return ShuffleGrouper(targets) if loads is None else LoadAwareGrouper(targets, loads)
