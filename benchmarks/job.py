"""A running word count, in any language, driven through the files of contenders/laps.py."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from corpus import Text, WrongResult, check_counts, make_text

PATIENCE = 90
SETTLING_SECONDS = 0.2  # After a thaw, for the timers that fell due meanwhile.


@dataclass
class Launched:
    #: Every process that belongs to it now.
    processes: Callable[[], list[psutil.Process]]
    #: Whether a process is measured. The others only start those, or keep their logs.
    is_worker: Callable[[psutil.Process], bool]
    #: How many tasks count words.
    tallies: int


Launcher = Callable[[Path], AbstractContextManager[Launched]]


@dataclass
class Lap:
    cpu_seconds: float
    note: str


@contextmanager
def running(launcher: Launcher, make: Callable[[int], Text] = make_text) -> Iterator["Job"]:
    """Start a job. At the end, check all that it has counted."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        first = make(1)
        (folder / "lap-1").write_text(first.content)
        with launcher(folder) as launched:
            job = Job(folder, launched, first)
            try:
                job.freeze()
                yield job
            finally:
                job.thaw()
            job.check()


class Job:
    """Between its laps it is frozen, so that it stays warm and takes nothing from the others."""

    def __init__(self, folder: Path, launched: Launched, first: Text) -> None:
        self._folder = folder
        self._launched = launched
        self._laps = 1
        self._expected = Counter(first.counts)
        self._await("done-1")
        self._processes = launched.processes()
        self.workers = list(filter(launched.is_worker, self._processes))

    def seconds_to_first_tuple(self) -> float:
        """From the start of the last worker to the spout's first ack."""
        return (self._folder / "done-1").stat().st_mtime - max(map(_start_time, self.workers))

    def cpu_seconds(self) -> list[float]:
        return [_cpu_seconds(worker) - _jit_seconds(worker) for worker in self.workers]

    def run_lap(self, text: Text) -> Lap:
        self._laps += 1
        self._expected += text.counts
        draft = self._folder / "draft"
        draft.write_text(text.content)
        with self.awake():
            before = sum(self.cpu_seconds())
            lap = draft.rename(self._folder / f"lap-{self._laps}")
            note = self._await(f"done-{self._laps}")
            spent = sum(self.cpu_seconds()) - before
        lap.unlink()
        return Lap(spent, note)

    def check(self) -> None:
        (self._folder / "end").touch()
        check_counts(self._await("counts-*", self._launched.tallies), self._expected)

    @contextmanager
    def awake(self) -> Iterator[None]:
        self.thaw()
        time.sleep(SETTLING_SECONDS)
        yield
        self.freeze()

    def freeze(self) -> None:
        for process in self._processes:
            process.suspend()

    def thaw(self) -> None:
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()

    def _await(self, pattern: str, count: int = 1) -> str:
        """The text of the notes that match, once there are that many."""
        deadline = time.monotonic() + PATIENCE
        while len(notes := list(self._folder.glob(pattern))) < count:
            if time.monotonic() > deadline:
                raise WrongResult(f"no {pattern} came within {PATIENCE} s")
            time.sleep(0.02)
        return "".join(note.read_text() for note in notes)


def _cpu_seconds(process: psutil.Process) -> float:
    """By Linux's clock_getcpuclockid, since psutil has only hundredths."""
    return time.clock_gettime(~process.pid << 3 | 2)


def _jit_seconds(process: psutil.Process) -> float:
    """A JVM goes on compiling for minutes, which a topology that runs for days would not notice."""
    spent = 0.0
    for thread in process.threads():
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(thread.id).name().startswith(("C1 Compiler", "C2 Compiler")):
                spent += thread.user_time + thread.system_time
    return spent


def _start_time(process: psutil.Process) -> float:
    """psutil's `create_time` may be a second out."""
    ticks = int(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
