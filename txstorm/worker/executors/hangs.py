"""Notices each task that is stuck in a call, and says where."""

from collections.abc import Callable, Mapping

from txstorm.worker.executors.driver import Driver, current_task
from txstorm.worker.executors.on_reactor.calls import Call
from txstorm.worker.executors.on_reactor.driver import ReactorDriver, stack_of
from txstorm.worker.monitoring.stats import log

# So that a pause of the whole process, however long, is not taken for a hang.
LEAST_CHECKS = 4


class Stall:
    """A task that was in a call at the last check."""

    def __init__(self, task: int, progress: object) -> None:
        self.task = task
        self.progress = progress
        self.seconds = 0.0
        """For how long it has not moved."""
        self.reported = False


class HangWatch:
    """It only reports: a call may have good reason to block."""

    def __init__(self, driver: Driver, now: Callable[[], float]) -> None:
        self.driver = driver
        self.stalls: list[Stall] = []
        """A thread has at most one. It is replaced whole, so any thread may read it."""
        self._now = now
        self._checked_at = now()

    def check(self) -> None:
        executor, progress = self.driver.executor, self._progress()
        limit, before = executor.component.settings.hang_timeout, self._checked_at
        self._checked_at = self._now()
        lasting = {}
        for stall in self.stalls:
            if progress.get(stall.task) == stall.progress:
                lasting[stall.task] = stall
                stall.seconds += min(self._checked_at - before, limit / LEAST_CHECKS)
                if stall.seconds >= limit and not stall.reported:
                    self._report(stall)
            elif stall.reported and executor.initialized:
                log.info("{name} moves again", name=self._name(stall))
        self.stalls = [lasting.get(task) or Stall(task, mark) for task, mark in progress.items()]

    def stack(self, stall: Stall) -> str:
        return stack_of(stall.progress) if isinstance(stall.progress, Call) else self.driver.stack()

    def _progress(self) -> Mapping[int, object]:
        """For each task that is in a call, a value that stays equal until it moves."""
        driver = self.driver
        if not driver.is_alive():
            return {}
        if isinstance(driver, ReactorDriver):
            return driver.oldest_calls()
        progress = driver.progress()
        return {} if progress is None else {current_task(driver.executor): progress}

    def _report(self, stall: Stall) -> None:
        stall.reported = True
        executor = self.driver.executor
        if not executor.initialized:
            log.info("{name} is still initializing", name=self._name(stall))
            return
        log.warn(
            "{name} may be hung: it has been in one call for {still:.0f} s\n{stack}",
            name=self._name(stall),
            component=executor.component.name,
            still=stall.seconds,
            stack=self.stack(stall),
        )

    def _name(self, stall: Stall) -> str:
        return f"{self.driver.executor.component.name!r} (task {stall.task})"
