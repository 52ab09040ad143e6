"""The seam behind which workers talk to each other.

Nothing on Storm's wire negotiates, so the topology decides. Where every worker is ours they use
`python_form`. Where any may be a JVM they use `storm_form`, which is Storm's protocol and no more.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from twisted.internet.defer import Deferred

from txstorm.config import KEYS
from txstorm.interfaces import IConnection, ITaskMessage
from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Assignment
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import Connections, Destination


class Transfer(ABC):
    """Moves tuples to and from other workers, and tells the crew when its spouts may run."""

    beat_interval: ClassVar[float] = 1.0
    _connections: Connections[Any]

    def __init__(self, runtime: Runtime, group: ExecutorGroup) -> None:
        self.phase = Phase.STARTING
        self.ended: Deferred[None] = Deferred()
        """Fires when the phase becomes STOPPED or FINISHED."""
        self._runtime = runtime
        self._group = group
        self._drain_deadline = 0.0

    def destinations(self) -> list[Destination]:
        return list(self._connections.by_name.values())

    def start(self, server: IConnection) -> None:  # noqa: B027
        """The worker is listening."""

    @abstractmethod
    def assign(self, assignment: Assignment) -> None:
        """Follow an assignment that leaves this worker's own executors as they are."""

    @abstractmethod
    def receive(self, batch: Sequence[ITaskMessage]) -> Deferred[None] | None:
        """Split a batch by task. If a Deferred is returned, the next batch must wait for it."""

    @abstractmethod
    def turn(self) -> None:
        """Act on whatever has changed, and send all that is ready."""

    @abstractmethod
    def beat(self) -> None:
        """`beat_interval` has passed. A turn follows."""

    def drain(self, deadline: float) -> None:
        """Pause the spouts, and end once nothing is in flight, or at `deadline`."""
        if self.phase < Phase.DRAINING:
            self.phase = Phase.DRAINING
            self._drain_deadline = deadline
            self._begin_drain()
            self._runtime.reactor_waker.wake()

    @abstractmethod
    def _begin_drain(self) -> None:
        """The phase has just become DRAINING."""

    def _warn_of_deadline(self) -> None:
        log.warn("Stopping with tuples in flight: {key} is up", key=KEYS["drain_timeout"])

    def end(self, phase: Phase) -> None:
        if self.phase < Phase.STOPPED:
            self.phase = phase
            try:
                self.turn()
            finally:  # A broken transport may be why it is ending.
                self.ended.callback(None)

    def may_leave(self) -> bool:
        """Once it has ended: whether no peer is still waiting to hear of that."""
        return True
