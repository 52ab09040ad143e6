"""What a harness sees of its components, and how it leashes its spouts."""

import time
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from txstorm.testing.stand_ins import FedSource, Feeder
from txstorm.tracebacks import users_part
from txstorm.transport.waiters import Waiters
from txstorm.worker import WorkerStopped
from txstorm.worker.simulation import Event

BLOCKING_SECONDS = 20  # Of real time, that spouts may spend asleep in one call of the harness.


class Record:
    """The observer of every worker."""

    def __init__(self, limit: int) -> None:
        self.instances: dict[str, dict[int, Any]] = defaultdict(dict)
        self.emitted: dict[tuple[str, str | None], list[Any]] = defaultdict(list)
        self.acked: dict[str, list[Any]] = defaultdict(list)
        self.failed: dict[str, list[Any]] = defaultdict(list)
        self.errors: list[BaseException] = []
        self.fatal: BaseException | None = None
        self.leashes: list[Leash] = []
        self._limit = limit
        self.renew_limits()

    def renew_limits(self) -> None:
        self._emits, self._blocked = 0, 0.0

    def forget_tasks(self) -> None:
        self.instances.clear()
        self.leashes.clear()

    def note_instance(self, task: Any, instance: Any) -> None:
        self.instances[task.component.name][task.task_id] = instance
        if task.component.is_spout and not isinstance(instance, Feeder | FedSource):
            self.leashes.append(Leash(task, instance, self._note_call))

    def note_event(self, task: Any, event: Event, subject: Any, stream: str | None) -> None:
        name = task.component.name
        if event == "emitting":
            self._emits += 1
            if self._emits > self._limit:
                self._give_up(
                    f"over {self._limit:,} tuples were emitted in one call of the harness, the "
                    f"last by {name!r}: if there is an end to them, raise `limit`"
                )
            values = task.component.streams[stream].values_type(*deepcopy(list(subject)))
            self.emitted[name, stream].append(values)
        elif event != "processing":
            verdicts = self.acked if event in ("acking", "acked") else self.failed
            verdicts[name].append(subject if task.component.is_spout else subject.values)

    def note_error(self, error: BaseException, summary: str, fatal: bool) -> None:
        error.add_note(summary)
        error.__traceback__ = users_part(error.__traceback__)
        if fatal:
            self.fatal = self.fatal or error
        else:
            self.errors.append(error)

    def _note_call(self, name: str, seconds: float) -> None:
        if seconds >= 0.001:
            self._blocked += min(seconds, 1)  # A longer one may have been in a debugger.
        if self._blocked > BLOCKING_SECONDS:
            self._give_up(f"{name!r} has blocked for over {BLOCKING_SECONDS} s of real time")

    def _give_up(self, cause: str) -> None:
        self.fatal = self.fatal or AssertionError(f"{cause}. For an endless spout, use `pull`")
        raise WorkerStopped


class Leash:
    """Lets a spout's `next_tuple` be called only as often as the test has said."""

    def __init__(self, task: Any, instance: Any, note_call: Callable[[str, float], None]) -> None:
        self.task = task
        self.calls = 0
        self.allowed = 0.0
        self._note_call = note_call
        self._waiting: Waiters[None] = Waiters()
        self._next_tuple = instance.next_tuple
        instance.next_tuple = self._await if task.component.is_async else self._call

    def allow(self, calls: float) -> None:
        self.allowed += calls
        self._waiting.fire_all(None)

    def _call(self) -> object:
        if self.calls >= self.allowed:
            return None
        self.calls += 1
        began = time.monotonic()
        result = self._next_tuple()
        self._note_call(self.task.component.name, time.monotonic() - began)
        return result

    async def _await(self) -> None:
        while self.calls >= self.allowed:
            await self._waiting.wait()
        if not self.task.finished:
            self.calls += 1
            await self._next_tuple()
