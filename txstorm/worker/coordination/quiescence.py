"""Finds out when a whole topology is quiet, by asking every worker twice."""

import secrets
from collections.abc import Callable, Collection

from txstorm.wire.native.control import Probe, Report
from txstorm.worker.transfer.native.peer import Peer


class QuiescenceDetector:
    """Rounds of probes. One round could miss a tuple that moves from a worker that has not yet
    answered to one that has; two in a row with the same counts cannot.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._round = secrets.randbits(48)  # No answer to an earlier process will match.
        self._asked: set[Peer] | None = None
        self._counts: dict[Peer | None, tuple[bool, int]] = {}
        self._changed_at = now()
        self.quiet = False
        """The last two rounds found every worker idle, with the same counts."""

    @property
    def still_for(self) -> float:
        """For how many seconds no round has found a change, or a bolt in a call."""
        return self._now() - self._changed_at

    def poll(self, peers: Collection[Peer], stages: int, own: Callable[[], Report]) -> None:
        """If every peer has answered, judge that round and start the next."""
        self.quiet = False
        if self._asked == set(peers):
            reports: dict[Peer | None, Report] = {
                peer: peer.report for peer in peers if peer.report
            }
            if sum(report.round == self._round for report in reports.values()) < len(peers):
                return
            self._judge({None: own(), **reports})
        self._round += 1
        self._asked = set(peers)
        for peer in peers:
            peer.tell(Probe(self._round, stages))

    def _judge(self, reports: dict[Peer | None, Report]) -> None:
        counts = {worker: (report.idle, report.activity) for worker, report in reports.items()}
        if counts == self._counts and not any(report.calling for report in reports.values()):
            self.quiet = all(report.idle for report in reports.values())
        else:
            self._counts = counts
            self._changed_at = self._now()
