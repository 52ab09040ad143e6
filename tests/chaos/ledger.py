"""The files that the harness shares with the topology, and the judge of what the sinks saw."""

import json
import struct
from array import array
from dataclasses import astuple, dataclass
from itertools import permutations

WORKERS = range(3)
PATHS = list(permutations(WORKERS, 2))  # From, to.
ROUTES = list(permutations(WORKERS, 3))  # The workers of a tuple's source, relay and sink.
NUMBER = struct.Struct("I")
TIME = struct.Struct("d")


@dataclass(frozen=True)
class Verdict:
    owed: int = 0
    lost: int = 0
    duplicated: int = 0
    reordered: int = 0
    invented: int = 0

    def __add__(self, other):
        return Verdict(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def judge(numbers, owed):
    """Compare what a sink saw with `range(owed)`. A repeat does not also count as out of order."""
    seen = bytearray(owed)
    duplicated = reordered = invented = highest = 0
    for number in numbers:
        if number >= owed:
            invented += 1
        elif seen[number]:
            duplicated += 1
        else:
            seen[number] = True
            if number < highest:
                reordered += 1
            else:
                highest = number
    return Verdict(owed, seen.count(False), duplicated, reordered, invented)


class Ledger:
    """The harness orders each route's numbers from its source, and its sink appends what comes."""

    def __init__(self, folder):
        self.folder = folder
        self.gate = folder / "gate"  # While it exists, sinks stall.
        self._orders = folder / "orders"

    def order(self, counts, *, final):
        draft = self._orders.with_suffix(".new")
        draft.write_text(json.dumps([counts, final]))
        draft.replace(self._orders)

    def orders(self):
        """How many numbers each route owes so far, and whether that is all."""
        return json.loads(self._orders.read_text())

    def seen_file(self, route):
        return self._file("seen", ROUTES[route])

    def acked_file(self, route):
        return self._file("acked", ROUTES[route])

    def pulse_file(self, path):
        return self._file("pulse", path)

    def arrivals(self):
        files = map(self.seen_file, range(len(ROUTES)))
        return [file.stat().st_size // NUMBER.size if file.exists() else 0 for file in files]

    def last_pulse(self, path):
        """When the latest pulse to have crossed `path` was emitted."""
        return read_slot(self.pulse_file(path), TIME)

    def verdict(self):
        verdict = Verdict()
        for route, owed in enumerate(self.orders()[0]):
            numbers = array(NUMBER.format, _read(self.seen_file(route)))
            verdict += judge(numbers, owed)
        return verdict

    def _file(self, kind, workers):
        return self.folder / "-".join([kind, *map(str, workers)])


def read_slot(file, shape):
    """The one value in a file that is overwritten in place, or 0 before the first."""
    data = _read(file)
    return shape.unpack(data)[0] if data else 0


def _read(file):
    return file.read_bytes() if file.exists() else b""
