"""What a tuple costs with each kind of value in it, and under each grouping."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from corpus import WrongResult
from report import Target, Terms
from turns import Samples

CONTENDERS = Path(__file__).parent / "contenders"


@dataclass(frozen=True)
class ValuesRow:
    terms: Terms
    job: str
    workers: int
    rounds: int = 5

    def measure(self, rounds: int, only: Collection[str]) -> Samples:
        command = [sys.executable, "-P", "-m", "txstorm", "run", CONTENDERS / self.job]
        command += [f"--workers={self.workers}", "-o", f"laps={rounds + 1}"]
        output = subprocess.run(command, capture_output=True, check=True)
        samples = defaultdict(list)
        for line in output.stdout.splitlines():
            lap, kind, nanoseconds, workers, is_right = json.loads(line)
            if not is_right or workers != self.workers:
                raise WrongResult(f"{kind} did not arrive whole, in {self.workers} workers")
            if lap > 0:  # The first warms up.
                samples[kind].append(nanoseconds)
        return samples

    def needs_cluster(self, only: Collection[str]) -> bool:
        return False


def row(where: str, workers: int, targets: dict[str, Target]) -> ValuesRow:
    title = f"A tuple's value, {where}: CPU nanoseconds"
    terms = Terms(title, targets, less_is_better=True, against="int")
    return ValuesRow(terms, "each_value.py", workers)


def groupings_row() -> ValuesRow:
    terms = Terms("A tuple's grouping: CPU nanoseconds", less_is_better=True, against="shuffle")
    return ValuesRow(terms, "each_grouping.py", workers=1)
