"""An assignment kept in Storm's ZooKeeper."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from txstorm.cluster.deployment import AssignmentSource
from txstorm.cluster.storm.supervised.zookeeper import ZOOKEEPER_ERRORS, ClusterState, Placement
from txstorm.daemon_thread import InThread
from txstorm.errors import AssignmentError
from txstorm.topology.layout import Layout
from txstorm.worker import Assignment

_log = Logger()


class ZooKeeperAssignment(AssignmentSource):
    """Passes on the assignment and the status when a watch fires, and at each refresh."""

    def __init__(
        self,
        reactor: Any,
        state: ClusterState,
        in_thread: InThread,
        layout: Layout,
        first: Placement,
    ) -> None:
        super().__init__(first.assignment, layout)
        self._reactor = reactor
        self._state = state
        self._in_thread = in_thread
        self._first = first
        self._reading = self._stale = False
        self._timer = LoopingCall(self._refresh)
        self._timer.clock = reactor

    def follow(
        self, on_assignment: Callable[[Assignment], object], on_eviction: Callable[[], object]
    ) -> None:
        """`on_eviction` is called if this slot's own executors change."""
        self._on_assignment = on_assignment
        self._on_eviction = on_eviction
        self._state.watch(lambda: self._reactor.callFromThread(self._notice_change))
        self._timer.start(self._layout.settings.refresh_interval)

    def stop(self) -> None:
        if self._timer.running:
            self._timer.stop()

    def _refresh(self) -> None:
        self._on_assignment(self.current)  # This redials links that gave up, even in an outage.
        self._notice_change()

    def _notice_change(self) -> None:
        self._stale = True
        if not self._reading:
            Deferred.fromCoroutine(self._read_while_stale())

    async def _read_while_stale(self) -> None:
        self._reading = True
        try:
            while self._stale and self._timer.running:
                self._stale = False
                try:
                    self._apply(await self._in_thread(self._state.read_placement))
                except ZOOKEEPER_ERRORS as error:
                    self._complain(f"cannot read it: {error!r}")
        finally:
            self._reading = False

    def _apply(self, placement: Placement | None) -> None:
        if not self._timer.running:
            return
        ours = self._first.address, self._first.executors
        if placement is None or (placement.address, placement.executors) != ours:
            _log.info("Stopping, because this slot's executors have changed")
            self.stop()
            self._on_eviction()
            return
        assignment = placement.assignment
        try:
            assignment.check(self._layout)
            self._complaint = ""
        except AssignmentError as error:
            self._complain(str(error))
            assignment = replace(self.current, active=assignment.active)
        if assignment != self.current:
            _log.info(
                "Following version {version} of the assignment, with the spouts {spouts}",
                version=assignment.version,
                spouts="active" if assignment.active else "deactivated",
            )
            self.current = assignment
            self._on_assignment(assignment)
