"""Sends to and receives from the other workers in the assignment, in either protocol.

Nothing on Storm's wire negotiates, so the topology decides the protocol. If every worker is ours
they use `native`. If any may be a JVM they use `storm`, which is Storm's protocol and no more.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar, Generic, TypeVar

import msgspec
from twisted.internet.defer import CancelledError, Deferred

from txstorm.interfaces import ConnectionStatus, IConnection, IContext, ITaskMessage
from txstorm.wire.native import greeting
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.agreement import ADVICE, Agreement
from txstorm.worker.transfer.connections import Destination, Dial

D = TypeVar("D", bound=Destination)


class Transfer(ABC, Generic[D]):
    beat_interval: ClassVar[float] = 1.0

    def __init__(self, runtime: Runtime, queues: ChannelRegistry, context: IContext, us: Address):
        self.address = us
        self.peers: dict[str, D] = {}  # By address, as messages spell it.
        self._runtime, self._queues, self._context = runtime, queues, context
        self._agreement = Agreement(runtime, us)

    @abstractmethod
    def _make_peer(self, address: Address, dial: Dial) -> D: ...

    @abstractmethod
    def _receive(self, batch: Sequence[ITaskMessage]) -> Deferred[None] | None:
        """Split a batch by task. If a Deferred is returned, the next batch must wait for it."""

    @abstractmethod
    def beat(self) -> None:
        """`beat_interval` has passed. A flush follows."""

    @property
    def attempt(self) -> int:
        """0 until this worker has joined one, and if there are no checkpoints."""
        return self._agreement.attempt or 0

    def join(self, attempt: int) -> None:
        self._agreement.attempt = attempt

    def start(self, server: IConnection) -> None:
        """The worker is listening."""

    async def receive_from(self, server: IConnection, client_id: int) -> None:
        """Act as one of `topology.worker.receiver.thread.count` receivers, until cancelled."""
        with suppress(CancelledError):
            while True:
                room = self._receive(await server.recv(0, client_id))
                self._runtime.reactor_waker.wake()
                if room is not None:
                    await room

    def assign(self, assignment: Assignment) -> None:
        """Open the new connections, close the unused ones, and leave the rest alone."""
        topology = self._runtime.layout.settings.topology_name
        queue, address_of = self._queues.transfer_queue, assignment.address_of
        wanted = {str(other): other for other in assignment.executors if other != self.address}
        for name in sorted(wanted.keys() - self.peers.keys()):
            dial = partial(self._context.connect, topology, *wanted[name])
            peer = self._make_peer(wanted[name], dial)
            peer.use(dial())
            self.peers[name] = peer  # Only once it is whole, since another thread may look.
        for name, peer in list(self.peers.items()):
            channels = [channel for channel in queue if address_of[channel.task] == peer.address]
            lost_a_task = not set(peer.channels) <= set(channels)
            peer.carry(channels)
            if name not in wanted:
                self.peers.pop(name).close()
            elif lost_a_task:
                # The connection may hold tuples for that task, which the peer's next process
                # must not get.
                peer.hang_up()
                peer.use(peer.dial())
            elif peer.connection.status is ConnectionStatus.CLOSED:  # It ran out of retries.
                peer.use(peer.dial())

    def flush(self) -> None:
        """Send all that is ready."""
        for peer in self.peers.values():
            peer.flush()
        if not self._agreement.has_run:
            self._agreement.review({peer.check: peer.is_connected for peer in self.peers.values()})

    def _sender_of(self, heard: greeting.Greeting) -> D | None:
        return self.peers.get(heard.address)

    def _hear_greeting(self, payload: bytes) -> None:
        """Pass a payload that `is_greeting` to the check of the peer that sent it."""
        drops = self._runtime.drops
        try:
            heard = greeting.decode(payload)
        except msgspec.DecodeError as error:
            drops.record(0, "it cannot be decoded", f"a greeting: {error!r:.200}")
            return
        if peer := self._sender_of(heard):
            peer.check.hear(heard)
        elif heard.fingerprint != self._agreement.ours.fingerprint:
            # The sender gets no answer, since an address from the network is never dialled.
            cause = f"its sender has another topology, and is not in the assignment: {ADVICE}"
            drops.record(0, cause, f"{heard.address!r:.100}")
