"""Ends a topology whose spouts have all finished, one stage of bolts at a time.

A bolt's `end_of_input` must come after its last tuple. But `end_of_input` may itself emit, so a
bolt has had its last tuple only when all the bolts upstream have ended and their output has been
processed. The layout therefore sorts the bolts into stages, upstream first, with the members of a
cycle in one stage.

Once every worker is EXHAUSTED, the leader (the worker with task 1) repeats two steps:

1. Probe until the whole topology is quiet.
2. End the next stage, or finish if none is left.

Each probe says how many stages are to have ended, so the probes carry the order too. A worker that
has not obeyed yet does not report itself idle. No marker travels with the tuples, so no task or
stream is added, and Storm's numbering holds.
"""

from collections.abc import Callable, Iterable

from txstorm.wire.native.control import Probe
from txstorm.worker.coordination.quiescence import QuiescenceDetector
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.native_peer import Peers


class EndOfInput:
    def __init__(self, runtime: Runtime, group: ExecutorGroup, peers: Peers) -> None:
        self.ended_stages = 0
        self._runtime, self._group, self._peers = runtime, group, peers
        self._quiescence = QuiescenceDetector(runtime, group)

    def obey(self, probes: Iterable[Probe]) -> None:
        self.ended_stages = max([self.ended_stages, *(probe.stages for probe in probes)])

    def poll(self, on_next_stage: Callable[[], None]) -> bool:
        """Lead: go on probing, and return whether the topology has finished."""
        if self._quiescence.poll(self._peers, self.ended_stages):
            if self.ended_stages == self._runtime.layout.stage_count:
                return True
            self.ended_stages += 1
            self._quiescence = QuiescenceDetector(self._runtime, self._group)
            on_next_stage()
        return False
