"""Messages a second over one loopback TCP link between two processes.

Every sender walks the same ring of distinct items for a fixed time, with messages made beforehand
and tuples encoded as it goes. Every receiver compares each with the ring, so content and order are
checked, and the two counts must agree. docs/reference/benchmarks.md says what each contender does.

`python benchmarks/link [small|large|kryo]...` measures the txstorm that is installed.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent
# Storm's server listens on every interface, so a contest has a network with only loopback.
ISOLATED = BENCHMARKS.parent / "tests" / "interop" / "isolated.sh"

Rates = dict[str, list[float]]
Pythons = Mapping[str, str]
"""The interpreter for each build of txstorm, by its name as a contender."""

INSTALLED: Pythons = {"txstorm": sys.executable}


def measure(row: str, rounds: int, pythons: Pythons = INSTALLED) -> Rates:
    """Return each contender's rate in each round."""
    from link import storm  # The ends import this package too, and need none of that.

    if row != "large":
        storm.fetch()
    # From this folder, so that the children import the installed txstorm and not a checkout's.
    absolute = {name: str(Path(python).absolute()) for name, python in pythons.items()}
    command = [sys.executable, "-m", "link.contest", row, str(rounds), json.dumps(absolute)]
    return json.loads(subprocess.check_output([ISOLATED, *command], cwd=BENCHMARKS))


def measure_small(rounds: int, pythons: Pythons = INSTALLED) -> Rates:
    """100-byte messages, against "Storm", "pyzmq" and "pyzmq batched"."""
    return measure("small", rounds, pythons)


def measure_large(rounds: int, pythons: Pythons = INSTALLED) -> Rates:
    """10 kB messages, against a "bare socket"."""
    return measure("large", rounds, pythons)


def measure_kryo(rounds: int, pythons: Pythons = INSTALLED) -> Rates:
    """Tuples that are encoded at one end and decoded at the other, against "Storm"."""
    return measure("kryo", rounds, pythons)
