"""Finds out when a whole topology is quiet: no tuple is queued, in transit or being processed.

No worker can see that alone, and asking each worker once is not enough. The answers come at
different times, so a tuple can move from a worker that has not yet answered to one that has, and
both then say that they are idle.

So the detector sends rounds of probes. Each worker reports whether it is idle, and a count that
rises whenever it queues or processes a tuple. If two rounds in a row find every worker idle with
the same count, then all were idle at once, between the rounds. A tuple in transit is not missed
either, because its sender is not idle until a credit confirms that the tuple was processed.
"""

import secrets

from txstorm.wire.native.control import Probe, Report
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.native_peer import NativePeer, Peers


def report(group: ExecutorGroup, probe_round: int = 0, obeyed: bool = True) -> Report:
    """This worker's answer to a probe, whose order to end stages it may not have `obeyed` yet."""
    return Report(probe_round, obeyed and group.is_idle(), group.activity(), group.is_calling())


def confirm_progress(peers: Peers) -> None:
    """Send fresh credits before the next beat, since the senders are not idle without them."""
    for peer in peers:
        peer.session.notice_changes()


class QuiescenceDetector:
    def __init__(self, runtime: Runtime, group: ExecutorGroup) -> None:
        self._now, self._group = runtime.now, group
        self._round = secrets.randbits(48)  # No answer to an earlier detector will match.
        self._asked: set[NativePeer] | None = None
        self._counts: dict[NativePeer | None, tuple[bool, int]] = {}  # None is this worker.
        self._changed_at = runtime.now()

    @property
    def still_for(self) -> float:
        """For how many seconds no round has found a change, or a bolt in a call."""
        return self._now() - self._changed_at

    def poll(self, peers: Peers, stages: int) -> bool:
        """Once every peer has answered, start the next round. Return whether all are quiet."""
        quiet = False
        if self._asked == set(peers):
            reports = {peer: answer for peer in peers if (answer := peer.latest(Report))}
            if sum(answer.round == self._round for answer in reports.values()) < len(peers):
                return False
            quiet = self._judge(dict([(None, report(self._group)), *reports.items()]))
        self._round += 1
        self._asked = set(peers)
        for peer in peers:
            peer.tell(Probe(self._round, stages))
        return quiet

    def _judge(self, reports: dict[NativePeer | None, Report]) -> bool:
        counts = {worker: (answer.idle, answer.activity) for worker, answer in reports.items()}
        if counts == self._counts and not any(answer.calling for answer in reports.values()):
            return all(answer.idle for answer in reports.values())
        self._counts, self._changed_at = counts, self._now()
        return False
