"""Splits what other workers send by task: runs to their channels, and control to their peers."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from txstorm.interfaces import ITaskMessage
from txstorm.wire.native import control, greeting
from txstorm.wire.native import segments as runs
from txstorm.wire.native.packing import UnpackError
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import hear_greeting
from txstorm.worker.transfer.native.peer import Peer


class _Head(msgspec.Struct, array_like=True):
    """As much of a run or an envelope as another version of the wire is likely to share."""

    sender: control.Sender


class Dispatcher:
    def __init__(
        self, runtime: Runtime, queues: ChannelRegistry, peers: Mapping[str, Peer]
    ) -> None:
        self._runtime = runtime
        self._queues = queues
        self._peers = peers

    def receive(self, message: ITaskMessage) -> None:
        try:
            if message.task != control.CONTROL_TASK:
                self._receive_run(message.task, message.message)
            elif greeting.is_greeting(message.message):
                hear_greeting(self._runtime, self._peers, message.message)
            else:
                self._receive_envelope(message.message)
        except (UnpackError, msgspec.DecodeError, UnicodeDecodeError) as error:
            if self._may_be_from_a_refused_peer(message.message):
                return  # It speaks another protocol, and has an error of its own.
            detail = f"for task {message.task}: {error!r:.200}"
            self._runtime.drops.record(0, "it cannot be decoded", detail)

    def _may_be_from_a_refused_peer(self, payload: bytes) -> bool:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            sender = msgspec.msgpack.decode(payload, type=_Head).sender
            if peer := self._peers.get(sender.address):
                return not peer.check.admits(sender.fingerprint)
        return any(peer.check.is_refused for peer in self._peers.values())

    def _receive_run(self, task: int, payload: bytes) -> None:
        run = runs.decode(payload)
        peer = self._peers.get(run.sender.address)
        if peer is not None and not peer.check.admits(run.sender.fingerprint):
            return  # Its sender keeps it, for a worker that matches.
        if peer is not None and task in self._queues.executor_of:
            peer.hear_run(task, run, len(payload))
        else:
            cause = "its sender or its task is not where this worker's assignment says"
            self._runtime.drops.record(
                run.count, cause, f"{run.sender.address!r:.100}, task {task}"
            )

    def _receive_envelope(self, payload: bytes) -> None:
        envelope = control.decode(payload)
        peer = self._peers.get(envelope.sender.address)
        if peer is not None and peer.check.admits(envelope.sender.fingerprint):
            peer.hear(envelope)
