"""Tells the spouts when tracked tuples may be lost, so that replays need no message timeout.

Storm finds loss with a timer, because its links drop messages unseen. Native workers see every
loss: a worker counts one whenever it drops a tuple or an ack, or finds that a peer was restarted.
Each worker's status carries its count. When any count changes, the spouts mark their pending
tuples, and fail those that stay pending.
"""

from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.native_peer import Peers


class LossDetector:
    def __init__(self, runtime: Runtime, group: ExecutorGroup, peers: Peers) -> None:
        self._drops, self._group, self._peers = runtime.drops, group, peers
        self._seen: set[tuple[Address | None, int]] = set()  # None is this worker.

    def update(self) -> None:
        """Wait until every peer is working, since a replay could not get through before then."""
        if all(Phase.STARTING < peer.status.phase < Phase.STOPPED for peer in self._peers):
            theirs = [(peer.address, peer.status.losses) for peer in self._peers]
            losses = {(at, count) for at, count in [(None, self._drops.losses), *theirs] if count}
            if losses - self._seen:
                self._group.note_loss()
            self._seen = losses

    def count_restarts(self) -> None:
        """Learn of restarts from the peers, since a restarted worker cannot know of its own."""
        for peer in self._peers:
            self._drops.restarts_heard = max(self._drops.restarts_heard, peer.status.restarts)
