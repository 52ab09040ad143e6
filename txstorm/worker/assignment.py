"""Which worker runs which executors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from txstorm.errors import AssignmentError
from txstorm.topology.layout import Layout


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not (
            0 < len(host) < 256 and host.isascii() and port.isdecimal() and 0 < int(port) < 2**16
        ):
            raise AssignmentError(f"{text!r} is not an address such as 127.0.0.1:6700")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Assignment:
    """An executor is a range of task ids."""

    version: int
    executors: Mapping[Address, Sequence[range]]
    active: bool = True  # Whether the spouts may run.

    @classmethod
    def deal(cls, layout: Layout, addresses: Sequence[Address]) -> Self:
        """Deal the executors out in turn, leaving out any address that would get none."""
        executors = layout.executors
        hands = {at: executors[turn :: len(addresses)] for turn, at in enumerate(addresses)}
        return cls(1, {address: hand for address, hand in hands.items() if hand})

    @cached_property
    def address_of(self) -> dict[int, Address]:
        hands = self.executors.items()
        return {task: address for address, hand in hands for tasks in hand for task in tasks}

    @property
    def leader(self) -> Address:
        """The worker that leads the end of input."""
        return self.address_of[1]

    def moves_tasks_of(self, address: Address, earlier: "Assignment") -> bool:
        return set(self.executors.get(address, ())) != set(earlier.executors.get(address, ()))

    def check(self, layout: Layout) -> None:
        """Raise `AssignmentError` unless it places every task of `layout` exactly once."""
        if problem := self._find_problem(layout):
            tasks = ", ".join(
                f"{component.name!r} {component.tasks[0]}-{component.tasks[-1]}"
                for component in layout.components.values()
                if component.tasks
            )
            raise AssignmentError(f"{problem} (the topology's tasks are {tasks})")

    def _find_problem(self, layout: Layout) -> str | None:
        placed: Counter[int] = Counter()
        for address, hand in self.executors.items():
            if not hand:
                return f"{address} has no executors"
            for tasks in hand:
                first = layout.component_of.get(tasks.start)
                if not tasks or first is None or tasks[-1] not in first.tasks:
                    return f"{tasks.start}-{tasks.stop - 1} are not tasks of one component"
                placed.update(tasks)
        for task in layout.component_of:
            if placed[task] != 1:
                return f"task {task} is placed {placed[task]} times, not once"
        return None
