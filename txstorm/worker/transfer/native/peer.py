"""Another worker, as this one sees it."""

from twisted.internet.interfaces import IReactorTime

from txstorm.transport import TaskMessage
from txstorm.wire.native.control import (
    ChannelId,
    Credits,
    Message,
    Phase,
    Positions,
    Probe,
    Report,
    WorkerStatus,
)
from txstorm.wire.native.segments import Segment
from txstorm.worker.assignment import Address
from txstorm.worker.channels.channel import Channel
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import Dial
from txstorm.worker.transfer.native.control_session import ControlSession
from txstorm.worker.transfer.native.flow import ChannelReceiver, ChannelSender


class Peer(ControlSession):
    """The channels to and from one worker, and what it last said."""

    def __init__(
        self,
        runtime: Runtime,
        clock: IReactorTime,
        queues: ChannelRegistry,
        us: Address,
        address: Address,
        dial: Dial,
    ) -> None:
        super().__init__(runtime, clock, us, address, dial)
        self.state = WorkerStatus(Phase.STARTING)
        self.report: Report | None = None
        self.probe: Probe | None = None  # Until it is answered.
        self._queues = queues
        self._outlets: dict[ChannelId, ChannelSender] = {}
        self._inlets: dict[ChannelId, ChannelReceiver] = {}
        self._last_probe: Probe | None = None
        self._told: dict[type, Message] = {}  # Only the latest of each kind matters.

    def adopt(self, channel: Channel) -> None:
        super().adopt(channel)
        settings = self._runtime.layout.settings
        self._outlets[channel.task, channel.in_cycle] = ChannelSender(
            channel, settings, self._us, self._contact
        )
        self._envelope_due = True

    def disown(self, channel: Channel) -> None:
        super().disown(channel)
        if unconfirmed := self._outlets.pop((channel.task, channel.in_cycle)).restart():
            cause = "their task moved before it confirmed them"
            self._runtime.drops.lose(unconfirmed, cause, f"task {channel.task}")

    def close(self) -> None:
        super().close()
        self._note_departure()
        for inlet in self._inlets.values():
            self._queues.retire(inlet.channel)

    def hear_run(self, task: int, run: Segment, size: int) -> None:
        inlet = self._inlets.get((task, run.in_cycle))
        if inlet is not None and run.sender.incarnation == self._receipt.incarnation:
            inlet.accept(run, size)
            self._note_run()

    def _note_departure(self) -> None:
        """The process that we knew is gone, and with it whatever its tasks held."""
        if self.state.phase is not Phase.STARTING:
            self._runtime.drops.note_restart()

    def _start_afresh(self) -> None:
        self._note_departure()
        self.state, self.report, self._last_probe = WorkerStatus(Phase.STARTING), None, None
        for inlet in self._inlets.values():
            inlet.restart()
        self._restart_outlets("their worker restarted before it confirmed them")

    def _hear_message(self, message: Message) -> None:
        match message:
            case Positions():
                for channel_id, position in message.channels:
                    self._open_inlet(channel_id, position)
            case Credits() if self.state.phase is not Phase.STOPPED:
                for credit in message.channels:
                    if credit.channel in self._outlets and self._outlets[credit.channel].grant(
                        credit
                    ):
                        self._contact.note_progress()
            case WorkerStatus():
                self.state = message
                if message.phase is Phase.STOPPED:  # What is emitted now waits for its successor.
                    self._restart_outlets("their worker stopped before it confirmed them")
            case Probe() if message != self._last_probe:
                self.probe = self._last_probe = message
            case Report():
                self.report = message

    def _open_inlet(self, channel_id: ChannelId, position: int) -> None:
        if channel_id[0] not in self._queues.executor_of:
            return  # It has a newer assignment, which is for our successor.
        if channel_id not in self._inlets:
            self._inlets[channel_id] = ChannelReceiver(self._runtime, self._queues, channel_id)
        self._envelope_due |= not self._inlets[channel_id].is_open
        self._inlets[channel_id].open(position)

    def _restart_outlets(self, cause: str) -> None:
        if unconfirmed := sum(outlet.restart() for outlet in self._outlets.values()):
            self._runtime.drops.lose(unconfirmed, cause, self.address)

    def tell(self, message: Message) -> None:
        """Send `message` with the next `flush`, and in every envelope until another replaces it."""
        self._envelope_due |= self._told.get(type(message)) != message
        self._told[type(message)] = message

    def _take_batch(self) -> list[TaskMessage]:
        batch: list[TaskMessage] = []
        if not self._contact.is_in_doubt:  # Or they would go to waste if it has restarted.
            for outlet in self._outlets.values():
                outlet.add_runs(batch)
        if batch:
            self._contact.await_receipt()
        if self._envelope_due or any(map(ChannelReceiver.owes_credit, self._inlets.values())):
            for inlet in self._inlets.values():
                inlet.note_granted()
            batch.append(self._take_envelope())
        return batch

    def _messages(self) -> list[Message]:
        return [
            Positions(
                [(channel_id, outlet.position) for channel_id, outlet in self._outlets.items()]
            ),
            Credits([inlet.credit() for inlet in self._inlets.values() if inlet.is_open]),
            *self._told.values(),
        ]
