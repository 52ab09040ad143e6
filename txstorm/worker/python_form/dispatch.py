"""Splits what other workers send by task: runs to their lanes, and control to their peers."""

from collections.abc import Mapping

import msgspec

from txstorm.interfaces import ITaskMessage
from txstorm.wire import control
from txstorm.wire.control import Credits, Probe, Report, Sender, State
from txstorm.wire.packing import UnpackError
from txstorm.wire.runs import Run
from txstorm.worker.python_form.flow import Inlet
from txstorm.worker.python_form.peer import Peer
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime


class Dispatcher:
    def __init__(self, runtime: Runtime, queues: Queues, peers: Mapping[str, Peer]) -> None:
        self._runtime = runtime
        self._queues = queues
        self._peers = peers
        self._fingerprint = runtime.layout.fingerprint

    def receive(self, message: ITaskMessage) -> None:
        try:
            if message.task == control.CONTROL_TASK:
                self._receive_control(message.message)
            else:
                self._receive_run(message.task, message.message)
        except (UnpackError, msgspec.DecodeError, UnicodeDecodeError) as error:
            detail = f"for task {message.task}: {error!r:.200}"
            self._runtime.drops.record(0, "it cannot be decoded", detail)

    def _receive_run(self, task: int, payload: bytes) -> None:
        run = Run.unpack(payload)
        peer = self._identify(run.sender)
        if peer is None or task not in self._queues.executor_of:
            # An empty run comes early if the sender had a new assignment first. It will repeat.
            if count := run.count:
                cause = "its sender or its task is not where this worker's assignment says"
                self._runtime.drops.record(count, cause, f"{run.sender.address!r}, task {task}")
            return
        lane_id = (task, run.in_cycle)
        if lane_id not in peer.inlets:
            peer.inlets[lane_id] = Inlet(self._runtime, self._queues, lane_id)
        peer.inlets[lane_id].accept(run, len(payload))

    def _receive_control(self, payload: bytes) -> None:
        envelope = control.decode(payload)
        peer = self._identify(envelope.sender)
        if peer is None:
            return
        for message in envelope.messages:
            match message:
                case Credits():
                    peer.hear_credits(message)
                case State():
                    peer.hear_state(message)
                case Probe():
                    peer.probe = message
                case Report():
                    peer.report = message

    def _identify(self, sender: Sender) -> Peer | None:
        if sender.fingerprint != self._fingerprint:
            cause = (
                "its sender numbers tasks or streams differently: "
                "give every worker the same topology and configuration"
            )
            self._runtime.drops.record(0, cause, f"{sender.address!r:.100}")
            return None
        peer = self._peers.get(sender.address)
        return peer if peer is not None and peer.recognise(sender.incarnation) else None
