"""Notices a component that is stuck in a call, and says where."""

from collections.abc import Callable

from txstorm.worker.driver import Driver
from txstorm.worker.stats import log

# So that a pause of the whole process, however long, is not taken for a hang.
LEAST_CHECKS = 4


class HangWatch:
    """It only reports: a call may have good reason to block."""

    def __init__(self, driver: Driver, now: Callable[[], float]) -> None:
        self.driver = driver
        self.still = 0.0
        """For how many seconds it had not moved, at the last check."""
        self._now = now
        self._progress: object = None
        self._checked_at = now()
        self._reported = False

    def check(self) -> None:
        executor, progress = self.driver.executor, self.driver.progress()
        limit, before = executor.component.settings.hang_timeout, self._checked_at
        self._checked_at = self._now()
        if progress is None or progress != self._progress:
            if self._reported and executor.initialized:
                log.info("{name} moves again", name=executor.name)
            self._progress, self.still, self._reported = progress, 0.0, False
            return
        self.still += min(self._checked_at - before, limit / LEAST_CHECKS)
        if not self._reported and self.still >= limit:
            self._reported = True
            if not executor.initialized:
                log.info("{name} is still initializing", name=executor.name)
            elif self.driver.is_alive():
                log.warn(
                    "{name} may be hung: it has been in one call for {still:.0f} s\n{stack}",
                    name=executor.name,
                    component=executor.component.name,
                    still=self.still,
                    stack=self.driver.stack(),
                )
