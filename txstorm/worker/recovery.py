"""What outlasts an attempt in a worker that has checkpoints, and whether another follows."""

from collections import deque
from collections.abc import Callable

from txstorm.interfaces import IContext
from txstorm.state.checkpoints import Checkpoints
from txstorm.topology.layout import Layout
from txstorm.worker.assignment import Address
from txstorm.worker.coordination.checkpoints.coordinator import CheckpointCoordinator
from txstorm.worker.environment import Environment
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.errors import ErrorReporter
from txstorm.worker.monitoring.stats import Stats, log
from txstorm.worker.runtime import Runtime

MAX_ATTEMPTS = 5  # That fail in this worker, with no progress between them.
FIRST_BACKOFF = 0.25


class Recovery:
    coordinator: CheckpointCoordinator
    """This attempt's."""

    def __init__(self, layout: Layout, environment: Environment, errors: ErrorReporter) -> None:
        self._checkpoints = Checkpoints(environment.open_store(layout))
        self._in_thread = environment.make_in_thread()
        self._errors = errors
        self._failures = 0
        # An ordinary spout may come to the same bad record in each attempt, however long it takes.
        self._may_repeat = bool(layout.ordinary_spouts)
        self._culprits: deque[object] = deque(maxlen=MAX_ATTEMPTS)
        self.wall_clock = environment.wall_clock
        self.count = 0
        self.cause: str | None = None
        """Why the worker last went back to a checkpoint. `time` is when."""
        self.time = 0.0
        self.was_own_fault = False
        self.observers: list[Callable[[Stats], object]] = []
        """Each gets the last attempt's counts, once the worker has the executors of the next."""

    @property
    def fault(self) -> str | None:
        """What has failed this attempt in this worker, if anything has."""
        return self._errors.fatal

    def make_coordinator(
        self, runtime: Runtime, group: ExecutorGroup, context: IContext, us: Address
    ) -> CheckpointCoordinator:
        self.coordinator = CheckpointCoordinator(
            runtime, group, context, us, self._checkpoints, self._in_thread
        )
        return self.coordinator

    def backoff(self) -> float:
        """An attempt has ended. Return the seconds until the next, or else end the worker."""
        errors = self._errors
        self.count += 1
        self.was_own_fault = errors.fatal is not None
        self.cause, self.time = errors.fatal or self.coordinator.left_since, self.wall_clock()
        if (participant := self.coordinator.participant) and participant.has_progressed:
            self._failures = 0
        if errors.fatal is None or errors.is_final:
            return 0
        self._failures += 1
        self._culprits.append(errors.culprit)
        is_same = errors.culprit and self._culprits.count(errors.culprit) == MAX_ATTEMPTS
        if self._failures == MAX_ATTEMPTS or (is_same and self._may_repeat):
            how = "in a row" if self._failures == MAX_ATTEMPTS else "on the same record"
            errors.fatal += f" ({MAX_ATTEMPTS} attempts have failed {how})"
            errors.is_final = True
            self.count -= 1  # It does not go back again.
        else:
            log.warn("Going back to the last checkpoint: {cause}", cause=errors.fatal)
        return float(FIRST_BACKOFF * 2 ** (self._failures - 1))

    def on_attempt(self, ended: Stats) -> None:
        for observer in self.observers:
            observer(ended)

    def close(self) -> None:
        self._checkpoints.store.unlock()
