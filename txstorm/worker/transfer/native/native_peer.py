"""Another native worker, and how sending to it resumes after a broken connection.

A transport may lose what was in flight when a connection breaks, and may not notice for minutes
that one is dead. A peer recovers from both above `IConnection`, so that every transport gains:

1. Its `ControlSession` sends numbered envelopes, and the other worker returns receipts.
2. Its `FailureDetector` finds when a receipt is overdue.
3. Its `StandbyConnections` then race the connection in use. A receipt says which connection its
   envelope came on, and the first standby to be answered takes over.
4. Each `ChannelSender` sends again the segments that were not received.

If the worker itself was restarted, nothing is sent again, since the old process may have processed
it. Tuples that it never confirmed are counted as lost, and those still queued go to the new one.
"""

from collections.abc import Collection
from typing import Any, TypeVar, cast

from txstorm.interfaces import LinkFailure
from txstorm.transport import TaskMessage
from txstorm.wire.native import control
from txstorm.wire.native.control import ChannelId, Credits, Message, Phase, Positions, WorkerStatus
from txstorm.wire.native.segments import Segment
from txstorm.worker.assignment import Address
from txstorm.worker.channels.channel import Channel
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.monitoring.stats import log
from txstorm.worker.transfer.agreement import Agreement
from txstorm.worker.transfer.connections import Destination, Dial
from txstorm.worker.transfer.native.control_session import ControlSession
from txstorm.worker.transfer.native.failure_detector import BEAT_INTERVAL, PATIENCE, FailureDetector
from txstorm.worker.transfer.native.flow import (
    ChannelReceiver,
    ChannelSender,
    has_segments,
    owe_credit,
)
from txstorm.worker.transfer.native.linger import any_is_half_full
from txstorm.worker.transfer.native.standby import StandbyConnections

WARN_AT_SILENCE = 100  # In beats.
_STARTING = WorkerStatus(Phase.STARTING)

M = TypeVar("M", bound=Message)


class NativePeer(Destination):
    """The channels to and from one worker, and the control messages that it last sent."""

    def __init__(self, agreement: Agreement, queues: ChannelRegistry, address: Address, dial: Dial):
        super().__init__(agreement, address, dial)
        self.last_status = _STARTING
        """What it has said of itself, whichever attempt it is in."""
        self._agreement = agreement
        self.alias: str | None = None
        """The address that the worker gives as its own, if `address` is that of a proxy to it."""
        self._detector = FailureDetector()
        self.session = ControlSession(agreement, self._detector, self._messages)
        self._standbys = StandbyConnections(self._runtime.layout.settings, dial)
        self._link = 0  # The number of the connection in use.
        self._has_beaten = False  # Since the last flush.
        self._has_sent = False  # Any segment, since the last beat.
        self._queues = queues
        self._senders: dict[ChannelId, ChannelSender] = {}
        self._receivers: dict[ChannelId, ChannelReceiver] = {}
        # Only the latest message of each kind matters.
        self._told: dict[type, Message] = {}
        self._heard: dict[type, Any] = {}
        self._untaken: dict[type, Any] = {}

    @property
    def status(self) -> WorkerStatus:
        """How it stands in our attempt. A worker in any other has yet to start in ours."""
        last = self.last_status
        is_ours = last.attempt == self._agreement.attempt or last.phase is Phase.FINISHED
        return last if is_ours else _STARTING

    def tell(self, message: Message) -> None:
        """Send `message` with the next flush, and in every envelope until another replaces it."""
        self.session.is_due |= self._told.get(type(message)) != message
        self._told[type(message)] = message

    def latest(self, kind: type[M]) -> M | None:
        """The last message of this kind from the peer's present process."""
        return self._heard.get(kind)

    def take(self, kind: type[M]) -> M | None:
        """As `latest`, but only once for each change."""
        return cast("M | None", self._untaken.pop(kind, None))

    @property
    def has_heard_all(self) -> bool:
        return not (self.session.is_due or self._detector.awaits_receipt)

    @property
    def is_answering(self) -> bool:
        return self.is_connected and self._detector.silence < PATIENCE

    @property
    def last_failure(self) -> LinkFailure | None:
        if not (self.check.is_refused and (difference := self.check.difference)):
            return super().last_failure
        age = self._runtime.now() - self.check.heard_at
        return LinkFailure(self._runtime.reactor.seconds() - age, difference)

    def carry(self, channels: list[Channel]) -> None:
        super().carry(channels)
        wanted = {(channel.task, channel.in_cycle): channel for channel in channels}
        for channel_id in self._senders.keys() - wanted.keys():
            if unconfirmed := self._senders.pop(channel_id).restart():
                cause = "their task moved before it confirmed them"
                self._runtime.drops.lose(unconfirmed, cause, f"task {channel_id[0]}")
        settings, us = self._runtime.layout.settings, self.session.us
        for channel_id, channel in wanted.items():
            if channel_id not in self._senders:
                self._senders[channel_id] = ChannelSender(channel, settings, us, self._detector)
                self.session.is_due = True

    def close(self) -> None:
        super().close()
        self._standbys.close()
        self._note_departure()
        for receiver in self._receivers.values():
            self._queues.retire(receiver.channel)

    def beat(self) -> None:
        detector, check = self._detector, self.check
        self._has_beaten = True
        if check.is_refused:
            detector.doubt()
        detector.beat()
        check.beat(unanswered=detector.is_overdue)
        if check.is_settled:  # The peer is silent because its topology differs.
            self._standbys.close()
        else:
            self._standbys.beat(self.connection, wanted=detector.is_overdue)
        self.session.beat(is_busy=self._has_sent)
        self._has_sent = False
        # Cython makes bad C of a compiled method that is passed as a value.
        self._standbys.send(lambda link: self.session.make_envelope(link))
        if check.is_refused:  # No receipt will come to replace a dead connection, so try them all.
            self._standbys.send(lambda _: check.make_greeting())
        elif detector.silence == WARN_AT_SILENCE and self.is_connected:
            text = "No answer from {peer} for {seconds:g} s: it is stopped, hung or cut off"
            log.warn(text, peer=self.address, seconds=WARN_AT_SILENCE * BEAT_INTERVAL)

    @property
    def may_linger(self) -> bool:
        is_pressing = self.session.is_due or owe_credit(self._receivers)
        return not (is_pressing or any_is_half_full(self.channels))

    def flush(self) -> None:
        # Most turns have nothing for most peers. A flush also finds that the link is down.
        if (
            self._has_beaten
            or self.session.is_due
            or self.check.greeting_is_due
            or has_segments(self._senders, self._detector.receipt)
            or owe_credit(self._receivers)
        ):
            self._has_beaten = False
            super().flush()

    def _note_no_link(self) -> None:
        super()._note_no_link()
        self.session.doubt()

    def _take_batch(self) -> list[TaskMessage]:
        batch: list[TaskMessage] = []
        session = self.session
        if not self._detector.is_in_doubt:  # Segments for a process that is gone would be lost.
            for sender in self._senders.values():
                sender.add_segments(batch)
        if batch:
            self._detector.await_receipt()
            self._has_sent = True
            session.is_due |= session.rides_along
        if session.is_due or owe_credit(self._receivers):
            for receiver in self._receivers.values():
                receiver.note_granted()
            session.is_due = session.rides_along = False
            batch.append(TaskMessage(control.CONTROL_TASK, session.make_envelope(self._link)))
        return batch

    def _messages(self) -> list[Message]:
        positions = [(channel_id, sender.position) for channel_id, sender in self._senders.items()]
        credits = [receiver.credit() for receiver in self._receivers.values() if receiver.is_open]
        return [Positions(positions), Credits(credits), *self._told.values()]

    def hear_segment(self, task: int, segment: Segment, size: int) -> None:
        receiver = self._receivers.get((task, segment.in_cycle))
        is_current = segment.sender.incarnation == self.session.receipt.incarnation
        # A segment that overtakes its sender's word that it has joined is sent again.
        if receiver and is_current and self.last_status.attempt == self._agreement.attempt:
            receiver.accept(segment, size)
            self.session.note_segment()

    def hear_envelope(self, envelope: control.Envelope) -> None:
        is_a_new_process = envelope.sender.incarnation != self.session.receipt.incarnation
        if not self.session.accept(envelope):
            return
        if is_a_new_process:
            self._start_afresh()
        if self.session.is_for_us(envelope):
            self._hear_receipt(envelope.receipt)
            for message in envelope.messages:
                self._hear_message(message)
            if envelope.in_doubt:
                self._detector.hurry()

    def _hear_receipt(self, receipt: control.Receipt) -> None:
        if not self._detector.is_answered_by(receipt.number):
            return
        if receipt.link == self._link:
            self._detector.note_receipt(receipt.number, switched=False)
        elif receipt.getting_runs:  # A standby overtook the segments, but those still arrive.
            self._detector.note_progress()
        elif standby := self._standbys.take(receipt.link):
            log.info("Resuming the link to {peer} on a new connection", peer=self.address)
            went_silent = self.is_connected
            self.hang_up()
            self.use(standby)
            if went_silent:
                now = self._runtime.reactor.seconds()
                self._earlier_failure = LinkFailure(now, "it went silent")
            self._link = receipt.link
            self._detector.note_receipt(receipt.number, switched=True)
        else:
            return  # The standby that was answered is closed by now, so the others race on.
        self._standbys.close()

    def _hear_message(self, message: Message) -> None:
        if isinstance(message, Positions):
            for channel_id, position in message.channels:
                self._open_receiver(channel_id, position)
        elif isinstance(message, Credits):
            senders = {} if self.status.phase is Phase.STOPPED else self._senders
            for credit in message.channels:
                if credit.channel in senders and senders[credit.channel].grant(credit):
                    self._detector.note_progress()
        elif isinstance(message, WorkerStatus):
            self.last_status = message
            if message.phase is Phase.STOPPED:  # New tuples wait for the peer's successor.
                self._restart_senders("their worker stopped before it confirmed them")
        elif message != self._heard.get(type(message)):
            self._heard[type(message)] = self._untaken[type(message)] = message

    def _open_receiver(self, channel_id: ChannelId, position: int) -> None:
        if channel_id[0] not in self._queues.executor_of:
            return  # The peer has a newer assignment, and means this worker's successor.
        if channel_id not in self._receivers:
            self._receivers[channel_id] = ChannelReceiver(self._runtime, self._queues, channel_id)
        self.session.is_due |= not self._receivers[channel_id].is_open
        self._receivers[channel_id].open(position)

    def _start_afresh(self) -> None:
        """A process that we have not heard before has taken the address."""
        self._note_departure()
        self.last_status, self._heard, self._untaken = _STARTING, {}, {}
        for receiver in self._receivers.values():
            receiver.restart()
        self._restart_senders("their worker restarted before it confirmed them")

    def _note_departure(self) -> None:
        """The process that we knew is gone, and with it whatever its tasks held."""
        if self.status.phase is not Phase.STARTING:
            self._runtime.drops.note_restart()

    def _restart_senders(self, cause: str) -> None:
        if unconfirmed := sum(sender.restart() for sender in self._senders.values()):
            self._runtime.drops.lose(unconfirmed, cause, self.address)


Peers = Collection[NativePeer]
"""A live view of a worker's peers, which follows the assignment."""
