"""What outlasts an attempt in a worker that has checkpoints, and whether another follows."""

from functools import partial

from txstorm.state.checkpoints import Checkpoints
from txstorm.topology.layout import Layout
from txstorm.worker.coordination.checkpoints.coordinator import CheckpointCoordinator
from txstorm.worker.environment import Environment
from txstorm.worker.monitoring.errors import ErrorReporter
from txstorm.worker.monitoring.stats import log

MAX_ATTEMPTS = 5  # That fail in this worker, with no checkpoint between them.
FIRST_BACKOFF = 0.25


class Recovery:
    def __init__(self, layout: Layout, environment: Environment, errors: ErrorReporter) -> None:
        self._checkpoints = Checkpoints(environment.open_store(layout))
        self._in_thread = environment.make_in_thread()
        self._errors = errors
        self._failures = 0
        self.make_coordinator = partial(
            CheckpointCoordinator, checkpoints=self._checkpoints, in_thread=self._in_thread
        )

    def backoff(self, has_checkpointed: bool) -> float:
        """An attempt has ended. Return the seconds until the next, or else end the worker."""
        errors = self._errors
        if has_checkpointed:
            self._failures = 0
        if errors.fatal is None or errors.is_final:
            return 0
        self._failures += 1
        if self._failures == MAX_ATTEMPTS:
            errors.fatal += f" ({MAX_ATTEMPTS} attempts have failed since the last checkpoint)"
            errors.is_final = True
        else:
            log.warn("Going back to the last checkpoint: {cause}", cause=errors.fatal)
        return float(FIRST_BACKOFF * 2 ** (self._failures - 1))

    def close(self) -> None:
        self._checkpoints.store.unlock()
