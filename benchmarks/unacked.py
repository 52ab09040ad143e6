"""Words per CPU-second of a program that counts a file's words in one process, with no acks."""

import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from corpus import WrongResult, check_counts, make_text

HERE = Path(__file__).parent
WARM_UP = 1_000_000
WORDS = 4_000_000


def txstorm() -> float:
    example = HERE.parent / "examples/wordcount.py"
    command = ["-P", "-m", "txstorm", "run", example, "-o", "topology.acker.executors=0", "-o"]
    return _rate(command, "input={}")


def bytewax(idiom: str) -> float:
    return _rate([HERE / "contenders/on_bytewax.py", idiom], "{}")


def _rate(command: Sequence[object], last_argument: str) -> float:
    """A shorter run is subtracted, which takes out start-up, warm-up and the report."""
    short, long = (_cpu_seconds(command, last_argument, n) for n in (WARM_UP, WARM_UP + WORDS))
    return WORDS / (long - short)


def _cpu_seconds(command: Sequence[object], last_argument: str, words: int) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    text = make_text(words)
    with NamedTemporaryFile("w") as file:
        Path(file.name).write_text(text.content)
        before = spent()
        arguments = [*command, last_argument.format(file.name)]
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise WrongResult(done.stderr)
    check_counts(done.stdout, text.counts)
    return spent() - before
