"""What a worker asks of its coordinator, whichever protocol its peers speak."""

from abc import ABC, abstractmethod
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall

from txstorm.config import KEYS
from txstorm.worker.assignment import Assignment
from txstorm.worker.coordination.lifecycle import Event, Lifecycle
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.stats import CheckpointStats, log
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.transfer import Transfer


class Coordinator(ABC):
    """Moves the worker through its phases, directs its executors, and drives its transfer."""

    transfer: Transfer[Any]
    last_checkpoint: CheckpointStats | None = None

    def __init__(self, runtime: Runtime, group: ExecutorGroup) -> None:
        self.lifecycle = Lifecycle()
        self.ended: Deferred[None] = Deferred()
        """Fires when the phase becomes STOPPED or FINISHED."""
        self._runtime = runtime
        self._group = group
        self._polling = LoopingCall(self._poll)
        self._polling.clock = runtime.reactor

    def start(self) -> None:
        """The worker is listening, and has its assignment."""
        self._group.start()

    @abstractmethod
    def assign(self, assignment: Assignment) -> None:
        """Follow an assignment that leaves this worker's own executors as they are."""

    @abstractmethod
    def turn(self) -> None:
        """Act on whatever has changed, and send all that is ready."""

    def beat(self) -> None:
        """The transfer's `beat_interval` has passed. A turn follows."""
        self.transfer.beat()

    def drain(self, deadline: float) -> None:
        """Pause the spouts, and end once nothing is in flight, or at `deadline`."""
        if self.lifecycle.fire(Event.STOP_REQUESTED):
            self._begin_drain(deadline)
            self._runtime.reactor_waker.wake()

    def end(self, event: Event) -> None:
        """Fire an event that ends the worker, and tell the peers."""
        if self.lifecycle.fire(event):
            try:
                self.turn()
            finally:  # A broken transport may be why the worker is ending.
                self.ended.callback(None)

    def may_leave(self) -> bool:
        """Once the worker has ended: whether no peer is still waiting to hear so."""
        return True

    @abstractmethod
    def _begin_drain(self, deadline: float) -> None:
        """The phase has just become DRAINING."""

    @abstractmethod
    def _poll(self) -> None:
        """Check whether the worker can end. Called for as long as `_polling` runs."""


def warn_of_drain_timeout() -> None:
    log.warn("The drain timed out ({key}) with tuples still in flight", key=KEYS["drain_timeout"])
