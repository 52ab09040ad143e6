"""Splits what native workers send: segments go to their channels, and envelopes to their peers.

A message names its sender by the address in the sender's own assignment. Ours may name a proxy to
that worker instead. The worker then gets no answer, and sends a greeting that lists the
incarnations that it has overheard. We send each incarnation to one address only, so a greeting that
lists one comes from the worker that this address leads to.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from txstorm.config import KEYS
from txstorm.interfaces import ITaskMessage
from txstorm.wire.native import control, greeting, segments
from txstorm.wire.native.packing import UnpackError
from txstorm.worker.assignment import Address
from txstorm.worker.transfer.connections import Dial
from txstorm.worker.transfer.native.failure_detector import BEAT_INTERVAL
from txstorm.worker.transfer.native.native_peer import NativePeer
from txstorm.worker.transfer.transfer import Transfer

_STORM_ADVICE = f"if its sender speaks Storm's protocol, set {KEYS['storm_protocol']} to true"


class _Head(msgspec.Struct, array_like=True):
    """As much of a segment or an envelope as another version of the wire is likely to share."""

    sender: control.Sender


class NativeTransfer(Transfer[NativePeer]):
    beat_interval = BEAT_INTERVAL
    on_control: Callable[[], None]
    """Called for each message to the control task. The coordinator sets it."""

    def _make_peer(self, address: Address, dial: Dial) -> NativePeer:
        return NativePeer(self._agreement, self._queues, address, dial)

    def beat(self) -> None:
        for peer in self.peers.values():
            peer.beat()

    def flush_what_presses(self) -> None:
        for peer in self.peers.values():
            if not peer.may_linger:
                peer.flush()

    def _peer_at(self, address: str) -> NativePeer | None:
        if peer := self.peers.get(address):
            return peer
        return next((peer for peer in self.peers.values() if peer.alias == address), None)

    def _sender_of(self, heard: greeting.Greeting) -> NativePeer | None:
        if heard.address not in self.peers:
            for peer in self.peers.values():
                if peer.session.us.incarnation in heard.overheard:
                    peer.alias = heard.address
        return self._peer_at(heard.address)

    def _receive(self, batch: Sequence[ITaskMessage]) -> None:
        for message in batch:
            try:
                if message.task != control.CONTROL_TASK:
                    self._receive_segment(message.task, message.message)
                else:
                    self._receive_control(message.message)
            except (UnpackError, msgspec.DecodeError, UnicodeDecodeError) as error:
                # A refused peer may speak another version of the wire, and is reported already.
                if not self._may_be_from_a_refused_peer(message.message):
                    detail = f"for task {message.task}: {error!r:.200}; {_STORM_ADVICE}"
                    self._runtime.drops.record(0, "it cannot be decoded", detail)

    def _may_be_from_a_refused_peer(self, payload: bytes) -> bool:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            sender = msgspec.msgpack.decode(payload, type=_Head).sender
            if peer := self._peer_at(sender.address):
                return not peer.check.admits(sender.fingerprint)
        return any(peer.check.is_refused for peer in self.peers.values())

    def _receive_segment(self, task: int, payload: bytes) -> None:
        segment = segments.decode(payload)
        peer = self._peer_at(segment.sender.address)
        if peer is not None and not peer.check.admits(segment.sender.fingerprint):
            return  # The sender keeps the segment, for a worker that matches.
        if peer is not None and task in self._queues.executor_of:
            peer.hear_segment(task, segment, len(payload))
        else:
            cause = "its sender or its task is not where this worker's assignment says"
            detail = f"{segment.sender.address!r:.100}, task {task}"
            self._runtime.drops.record(segment.count, cause, detail)

    def _receive_control(self, payload: bytes) -> None:
        self.on_control()
        if greeting.is_greeting(payload):
            self._hear_greeting(payload)
            return
        envelope = control.decode(payload)
        if envelope.sender.incarnation not in self._agreement.overheard:
            self._agreement.overheard.append(envelope.sender.incarnation)
        peer = self._peer_at(envelope.sender.address)
        if peer is not None and peer.check.admits(envelope.sender.fingerprint):
            peer.hear_envelope(envelope)
