"""Puts off a new assignment until the peers whose tasks it moves have drained.

Such a peer drains under the old assignment, and needs the old channels to and from this worker to
do so. This worker therefore keeps them until the peer has stopped, or for the drain timeout.
"""

from math import inf

from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Assignment
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.native_peer import Peers


class Reassignment:
    def __init__(self, runtime: Runtime, peers: Peers) -> None:
        self.postponed: Assignment | None = None
        self._runtime, self._peers = runtime, peers
        self._current: Assignment | None = None
        self._deadline = inf

    def offer(self, assignment: Assignment) -> bool:
        """Return whether to follow `assignment` now. If not, offer `postponed` again later."""
        now, timeout = self._runtime.now(), self._runtime.layout.settings.drain_timeout
        self._deadline = min(self._deadline, now + timeout)
        if now < self._deadline and self._awaits_a_drain(assignment):
            self.postponed = assignment
            return False
        self._current, self.postponed, self._deadline = assignment, None, inf
        return True

    def _awaits_a_drain(self, assignment: Assignment) -> bool:
        return self._current is not None and any(
            peer.is_answering
            and Phase.STARTING < peer.status.phase < Phase.STOPPED
            and assignment.moves_tasks_of(peer.address, self._current)
            for peer in self._peers
        )
