"""What a tuple costs with each kind of value in it, beside one with an int."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from corpus import WrongResult
from report import Terms
from turns import Samples

JOB = Path(__file__).parent / "contenders" / "each_value.py"


@dataclass(frozen=True)
class ValuesRow:
    terms: Terms
    workers: int
    rounds: int = 5

    def measure(self, rounds: int, only: Collection[str]) -> Samples:
        command = [sys.executable, "-P", "-m", "txstorm", "run", JOB, f"--workers={self.workers}"]
        output = subprocess.run(
            [*command, "-o", f"laps={rounds + 1}"], capture_output=True, check=True
        )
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


def row(where: str, workers: int) -> ValuesRow:
    title = f"A tuple's value, {where}: CPU nanoseconds"
    return ValuesRow(Terms(title, less_is_better=True, against="int"), workers)
