"""`txstorm assign`."""

import sys
from contextlib import redirect_stdout
from itertools import chain

from twisted.python import usage

from txstorm.cluster.files import load_layout
from txstorm.cluster.local.assignment_file import format_assignment
from txstorm.errors import AssignmentError
from txstorm.mistakes import suggest
from txstorm.service.options import ConfOptions
from txstorm.topology.layout import Layout
from txstorm.worker import Address, Assignment


class Options(ConfOptions):
    synopsis = "FILE.py HOST:PORT[=COMPONENT,...]... [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = (
        "Prints an assignment that deals the topology's executors out among the workers. "
        "A worker that is followed by components gets just those."
    )

    def parseArgs(self, *arguments: str) -> None:
        if len(arguments) < 2:
            raise usage.UsageError("name a topology file, then each worker's HOST:PORT")
        self["topology"], *self["workers"] = arguments

    def execute(self) -> int:
        chosen: dict[Address, list[str]] = {}
        for worker in self["workers"]:
            address, equals, names = worker.partition("=")
            chosen.setdefault(Address.parse(address), []).extend(names.split(",") if equals else ())
        with redirect_stdout(sys.stderr):  # What the file prints is no part of the assignment.
            layout = load_layout(self["topology"], self.overrides, self.read_files())
        if len(chosen) > len(layout.executors):
            raise AssignmentError(
                f"name at most {len(layout.executors)} workers: the topology has no more executors"
            )
        print(format_assignment(_deal(layout, chosen), layout), end="")
        return 0


def _deal(layout: Layout, chosen: dict[Address, list[str]]) -> Assignment:
    """Deal each executor to a worker that names its component, or else to one that names none."""
    placed = [name for name, component in layout.components.items() if component.tasks]
    for name in chain(*chosen.values()):
        if name not in placed:
            advice = suggest(name, placed, f"use one of {', '.join(placed)}")
            raise AssignmentError(f"the topology has no component {name!r}: {advice}")
    unchosen = [address for address, names in chosen.items() if not names]
    hands: dict[Address, list[range]] = {address: [] for address in chosen}
    for tasks in layout.executors:
        name = layout.component_of[tasks[0]].name
        takers = [address for address, names in chosen.items() if name in names] or unchosen
        if not takers:
            raise AssignmentError(f"no worker takes {name!r}: add one that names no component")
        hands[min(takers, key=lambda address: len(hands[address]))].append(tasks)
    assignment = Assignment(1, hands)
    assignment.check(layout)
    return assignment
