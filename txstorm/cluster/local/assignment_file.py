"""An assignment kept in a YAML file."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from txstorm.cluster.deployment import AssignmentSource
from txstorm.cluster.files import read_yaml
from txstorm.errors import AssignmentError, ConfigError
from txstorm.topology.layout import Layout
from txstorm.worker import Address, Assignment

WATCH_INTERVAL = 0.5

_log = Logger()


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    workers: dict[str, list[tuple[int, int]]]  # Each executor's first and last task.


def read_assignment(path: Path, layout: Layout) -> Assignment:
    try:
        document = msgspec.convert(read_yaml(path), _Document)
        executors = {
            Address.parse(address): [range(first, last + 1) for first, last in its_executors]
            for address, its_executors in document.workers.items()
        }
        assignment = Assignment(document.version, executors)
        assignment.check(layout)
    except ConfigError as error:
        raise AssignmentError(str(error)) from None
    except (msgspec.ValidationError, AssignmentError) as error:
        raise AssignmentError(
            f"{path} is not an assignment of this topology: {error}; `txstorm assign` writes one"
        ) from None
    return assignment


def format_assignment(assignment: Assignment, layout: Layout) -> str:
    lines = [f"version: {assignment.version}", "workers:"]
    for address, its_executors in assignment.executors.items():
        lines.append(f'  "{address}":')
        for tasks in its_executors:
            name = layout.component_of[tasks[0]].name
            lines.append(f"    - [{tasks[0]}, {tasks[-1]}]  # {name!a}")
    return "\n".join(lines) + "\n"


class AssignmentFile(AssignmentSource):
    """Passes on the file's assignment when its version changes, and at each refresh."""

    def __init__(self, path: Path, layout: Layout, clock: IReactorTime) -> None:
        super().__init__(read_assignment(path, layout), layout)
        self._path = path
        self._stamp: object = None
        self._timers = LoopingCall(self._watch), LoopingCall(lambda: self._apply(self._read()))
        self._clock = clock

    def follow(self, on_assignment: Callable[[Assignment], object]) -> None:
        self._on_assignment = on_assignment
        intervals = WATCH_INTERVAL, self._layout.settings.refresh_interval
        for timer, interval in zip(self._timers, intervals, strict=True):
            timer.clock = self._clock
            timer.start(interval, now=False)

    def stop(self) -> None:
        for timer in self._timers:
            if timer.running:
                timer.stop()

    def _watch(self) -> None:
        stamp = None
        with suppress(OSError):
            status = self._path.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if stamp != self._stamp:
            self._stamp = stamp
            assignment = self._read()
            if assignment.version != self.current.version:
                self._apply(assignment)

    def _apply(self, assignment: Assignment) -> None:
        if assignment != self.current:
            _log.info("Following version {version} of the assignment", version=assignment.version)
        self.current = assignment
        self._on_assignment(assignment)

    def _read(self) -> Assignment:
        try:
            assignment = read_assignment(self._path, self._layout)
        except AssignmentError as error:
            self._complain(str(error))
            return self.current
        self._complaint = ""
        return assignment
