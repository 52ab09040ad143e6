"""Splits what other workers send by task: runs to their lanes, and control to their peers."""

from collections.abc import Mapping

import msgspec

from txstorm.interfaces import ITaskMessage
from txstorm.wire import control, runs
from txstorm.wire.control import Sender
from txstorm.wire.packing import UnpackError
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
                self._receive_envelope(message.message)
            else:
                self._receive_run(message.task, message.message)
        except (UnpackError, msgspec.DecodeError, UnicodeDecodeError) as error:
            detail = f"for task {message.task}: {error!r:.200}"
            self._runtime.drops.record(0, "it cannot be decoded", detail)

    def _receive_run(self, task: int, payload: bytes) -> None:
        run = runs.decode(payload)
        peer = self._identify(run.sender)
        if peer is not None and task in self._queues.executor_of:
            peer.hear_run(task, run, len(payload))
        else:
            cause = "its sender or its task is not where this worker's assignment says"
            self._runtime.drops.record(
                run.count, cause, f"{run.sender.address!r:.100}, task {task}"
            )

    def _receive_envelope(self, payload: bytes) -> None:
        envelope = control.decode(payload)
        if peer := self._identify(envelope.sender):
            peer.hear(envelope)

    def _identify(self, sender: Sender) -> Peer | None:
        if sender.fingerprint != self._fingerprint:
            cause = (
                "its sender numbers tasks or streams differently: "
                "give every worker the same topology and configuration"
            )
            self._runtime.drops.record(0, cause, f"{sender.address!r:.100}")
            return None
        return self._peers.get(sender.address)
