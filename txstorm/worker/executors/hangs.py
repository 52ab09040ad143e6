"""Notices each task that is stuck in a call, and says where."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from txstorm.worker.executors.driver import Driver, current_task
from txstorm.worker.executors.invoker import Call
from txstorm.worker.monitoring.stats import log

# A hang must be seen at this many checks, so that a pause of the whole process is not one.
LEAST_CHECKS = 4


class OpenCall:
    """A task that was in a call at the last check."""

    def __init__(self, task: int, progress: object) -> None:
        self.task = task
        self.progress = progress
        self.seconds = 0.0
        """For how long it has not moved."""
        self.reported = False


class HangWatch:
    """Logs a task that stays in one call, but never stops it: a call may have reason to block."""

    def __init__(self, driver: Driver, now: Callable[[], float]) -> None:
        self.driver = driver
        self.open_calls: list[OpenCall] = []
        """At most one for a thread. The list is replaced whole, so any thread may read it."""
        self._now = now
        self._checked_at = now()

    def check(self) -> None:
        executor, progress = self.driver.executor, self._progress()
        limit, before = executor.component.settings.hang_timeout, self._checked_at
        self._checked_at = self._now()
        lasting = {}
        for call in self.open_calls:
            if progress.get(call.task) == call.progress:
                lasting[call.task] = call
                call.seconds += min(self._checked_at - before, limit / LEAST_CHECKS)
                if call.seconds >= limit and not call.reported:
                    self._report(call)
            elif call.reported and executor.initialized:
                log.info("{name} moves again", name=self._name(call))
        self.open_calls = [
            lasting.get(task) or OpenCall(task, mark) for task, mark in progress.items()
        ]

    def stack(self, call: OpenCall) -> str:
        return call.progress.stack() if isinstance(call.progress, Call) else self.driver.stack()

    def _progress(self) -> Mapping[int, object]:
        """For each task that is in a call, a value that stays equal until it moves."""
        driver = self.driver
        if not driver.is_alive():
            return {}
        if driver.executor.is_async:
            return dict(cast(Any, driver).oldest_calls())
        progress = driver.progress()
        return {} if progress is None else {current_task(driver.executor): progress}

    def _report(self, call: OpenCall) -> None:
        call.reported = True
        executor = self.driver.executor
        if not executor.initialized:
            log.info("{name} is still initializing", name=self._name(call))
            return
        log.warn(
            "{name} may be hung: it has been in one call for {still:.0f} s\n{stack}",
            name=self._name(call),
            component=executor.component.name,
            still=call.seconds,
            stack=self.stack(call),
        )

    def _name(self, call: OpenCall) -> str:
        return f"{self.driver.executor.component.name!r} (task {call.task})"
