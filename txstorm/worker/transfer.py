"""Everything that passes between this worker and the others, in the all-Python form."""

import secrets

import msgspec

from txstorm.interfaces import ConnectionStatus, IConnection, IContext, ITaskMessage
from txstorm.wire import control
from txstorm.wire.control import Credits, Probe, Report, Sender, State
from txstorm.wire.packing import UnpackError
from txstorm.wire.runs import Run
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.peer import Peer
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime


class Transfer:
    """Keeps a connection to each other worker, sends to them, and splits what comes by task."""

    def __init__(
        self,
        runtime: Runtime,
        queues: Queues,
        context: IContext,
        address: Address,
    ) -> None:
        self.peers: dict[str, Peer] = {}
        self._runtime = runtime
        self._queues = queues
        self._context = context
        self._address = address
        self._us = Sender(str(address), secrets.randbits(62) + 1, runtime.layout.fingerprint)

    def assign(self, assignment: Assignment) -> None:
        """Open the new connections, close the unused ones, and leave the rest alone."""
        wanted = {str(other): other for other in assignment.executors if other != self._address}
        for name in wanted.keys() - self.peers.keys():
            self.peers[name] = Peer(
                self._runtime, self._us, wanted[name], self._connect(wanted[name])
            )
        self._move_outlets(assignment)
        for name, peer in list(self.peers.items()):
            if name not in wanted:
                del self.peers[name]
                peer.connection.close()
                for inlet in peer.inlets.values():
                    self._queues.retire(inlet)
            elif peer.connection.status is ConnectionStatus.CLOSED:  # It ran out of retries.
                peer.reconnect(self._connect(peer.address))

    def _connect(self, address: Address) -> IConnection:
        return self._context.connect(self._runtime.layout.settings.topology_name, *address)

    def _move_outlets(self, assignment: Assignment) -> None:
        for outlet in self._queues.outlets:
            peer = self.peers[str(assignment.address_of[outlet.lane.task])]
            if outlet.lane_id not in peer.outlets:
                for former in self.peers.values():
                    former.outlets.pop(outlet.lane_id, None)
                peer.outlets[outlet.lane_id] = outlet
                peer.beat()
                if unconfirmed := outlet.restart():
                    cause = "their task moved before it confirmed them"
                    self._runtime.drops.record(unconfirmed, cause, f"task {outlet.lane.task}")

    def flush(self) -> None:
        for peer in self.peers.values():
            peer.flush()

    def beat(self) -> None:
        self._queues.prune()
        for peer in self.peers.values():
            peer.beat()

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
            peer.inlets[lane_id] = self._queues.open_inlet(*lane_id)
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
        if sender.fingerprint != self._us.fingerprint:
            cause = (
                "its sender numbers tasks or streams differently: "
                "give every worker the same topology and configuration"
            )
            self._runtime.drops.record(0, cause, f"{sender.address!r:.100}")
            return None
        peer = self.peers.get(sender.address)
        return peer if peer is not None and peer.recognise(sender.incarnation) else None
