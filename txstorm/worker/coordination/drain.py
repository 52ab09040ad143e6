"""Decides when a native worker that was told to stop has waited long enough.

A worker that left at once would lose the tuples in its queues and on their way to it. So while any
worker is DRAINING all spouts pause, and that worker probes until the topology is quiet.

With a peer stopped or out of reach, the topology may never go quiet, because tuples wait for that
peer. The drain then ends once nothing has moved for a while. It ends at its deadline in any case.
"""

from txstorm.wire.native.control import Phase
from txstorm.worker.coordination.coordinator import warn_of_drain_timeout
from txstorm.worker.coordination.quiescence import QuiescenceDetector
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.native_peer import Peers

STALLED_DRAIN = 1.0  # The seconds without movement that end a drain, if a peer is missing.
OUTAGE_SHARE = 0.2  # Or this part of the drain timeout, if tuples wait and the peer may come back.


class Drain:
    def __init__(self, runtime: Runtime, group: ExecutorGroup, peers: Peers, deadline: float):
        self._runtime, self._group, self._peers = runtime, group, peers
        self._deadline = deadline
        self._quiescence = QuiescenceDetector(runtime, group)

    def poll(self) -> bool:
        """Go on probing, and return whether the drain is over."""
        running = [peer for peer in self._peers if peer.status.phase < Phase.STOPPED]
        present = [peer for peer in running if peer.is_connected]
        quiet = self._quiescence.poll(present, stages=0) and len(present) == len(running)
        patience = STALLED_DRAIN
        if len(present) < len(running) and not self._group.is_idle():
            patience = OUTAGE_SHARE * self._runtime.layout.settings.drain_timeout
        stalled = len(present) < len(self._peers) and self._quiescence.still_for >= patience
        if overdue := self._runtime.now() >= self._deadline:
            warn_of_drain_timeout()
        return quiet or stalled or overdue
