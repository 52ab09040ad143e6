"""The worker's connections, which follow the assignment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

import msgspec
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from txstorm.errors import ConnectionClosed
from txstorm.interfaces import (
    ConnectionStatus,
    IConnection,
    IContext,
    IExplainingClient,
    LinkFailure,
)
from txstorm.transport import TaskMessage
from txstorm.wire.native import greeting
from txstorm.wire.native.control import CONTROL_TASK
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.channels.channel import Channel
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.agreement import ADVICE, Agreement, TopologyCheck, description_of

Dial = Callable[[], IConnection]
"""Makes a new connection to one worker."""


class Destination(ABC):
    """Another worker, the connection to it, and its part of the transfer queue."""

    connection: IConnection
    check: TopologyCheck

    def __init__(self, runtime: Runtime, address: Address, dial: Dial) -> None:
        self.address = address
        self.dial = dial
        self.channels: list[Channel] = []
        self._runtime = runtime
        self._blocked = False
        self._explainer: IExplainingClient | None = None
        self._earlier_failure: LinkFailure | None = None

    @property
    def is_connected(self) -> bool:
        return self.connection.status is ConnectionStatus.READY

    @property
    def is_answering(self) -> bool:
        return self.is_connected

    @property
    def last_failure(self) -> LinkFailure | None:
        """That of this connection, or else of one that it replaced."""
        failure = None if self._explainer is None else self._explainer.last_failure
        return failure or self._earlier_failure

    def use(self, connection: IConnection) -> None:
        self._earlier_failure = self.last_failure
        self._explainer = IExplainingClient(connection, None)
        self.connection = connection
        self._blocked = False

    def adopt(self, channel: Channel) -> None:
        self.channels.append(channel)

    def disown(self, channel: Channel) -> None:
        self.channels.remove(channel)

    def hang_up(self) -> None:
        self.connection.close()

    def close(self) -> None:
        """It has left the assignment."""
        self.hang_up()

    def flush(self) -> None:
        """Send all that is ready, as one batch. Until it can go, it waits in the channels."""
        if self._blocked:
            return
        if not self.is_connected:
            self.check.note_no_link()
            self._note_no_link()
            self._block_until(self.connection.when_ready())
            return
        batch = self._take_batch()
        if self.check.greeting_is_due:
            batch.append(TaskMessage(CONTROL_TASK, self.check.take_greeting()))
        if batch:
            self.connection.send_batch(batch)
            self._block_until(self.connection.when_writable())

    @abstractmethod
    def _take_batch(self) -> list[TaskMessage]: ...

    def _note_no_link(self) -> None:  # noqa: B027
        pass

    def _block_until(self, event: Deferred[None]) -> None:
        def resume(_: None) -> None:
            self._blocked = False
            self._runtime.reactor_waker.wake()

        if not event.called:
            self._blocked = True
            event.addCallback(resume)
        event.addErrback(Failure.trap, ConnectionClosed)


def hear_greeting(runtime: Runtime, peers: Mapping[str, Destination], payload: bytes) -> None:
    """Pass a payload that `is_greeting` to the check of the peer that sent it."""
    try:
        heard = greeting.decode(payload)
    except msgspec.DecodeError as error:
        runtime.drops.record(0, "it cannot be decoded", f"a greeting: {error!r:.200}")
        return
    if peer := peers.get(heard.address):
        peer.check.hear(heard)
    elif heard.fingerprint != description_of(runtime.layout).fingerprint:
        # It gets no answer, since an address that came from the network is never dialled.
        cause = f"its sender has another topology, and is not in the assignment: {ADVICE}"
        runtime.drops.record(0, cause, f"{heard.address!r:.100}")


D = TypeVar("D", bound=Destination)


class Connections(Generic[D]):
    """One destination for each other worker in the assignment."""

    def __init__(
        self,
        runtime: Runtime,
        context: IContext,
        address: Address,
        transfer_queue: Sequence[Channel],
        make_destination: Callable[[Address, Dial], D],
    ) -> None:
        self.by_name: dict[str, D] = {}
        self._topology_name = runtime.layout.settings.topology_name
        self._context = context
        self._address = address
        self._transfer_queue = transfer_queue
        self._make_destination = make_destination
        self._agreement = Agreement(runtime, address)
        self._owners: dict[Channel, D] = {}

    def assign(self, assignment: Assignment) -> None:
        """Open the new connections, close the unused ones, and leave the rest alone."""
        wanted = {str(other): other for other in assignment.executors if other != self._address}
        for name in sorted(wanted.keys() - self.by_name.keys()):
            dial = partial(self._context.connect, self._topology_name, *wanted[name])
            destination = self._make_destination(wanted[name], dial)
            destination.check = TopologyCheck(self._agreement, wanted[name])
            destination.use(dial())
            self.by_name[name] = destination  # Only now, since another thread may look.
        bereft = self._move_channels(assignment)
        for name, destination in list(self.by_name.items()):
            if name not in wanted:
                self.by_name.pop(name).close()
            elif destination in bereft:
                # Its next process must not get what waits for a task that it will not have.
                destination.hang_up()
                destination.use(destination.dial())
            elif destination.connection.status is ConnectionStatus.CLOSED:  # Out of retries.
                destination.use(destination.dial())

    def _move_channels(self, assignment: Assignment) -> set[D]:
        """Give each channel to its task's worker, and return those that lost one."""
        bereft = set()
        for channel in self._transfer_queue:
            former = self._owners.get(channel)
            owner = self._owners[channel] = self.by_name[str(assignment.address_of[channel.task])]
            if owner is not former:
                if former is not None:
                    former.disown(channel)
                    bereft.add(former)
                owner.adopt(channel)
        return bereft

    def flush(self) -> None:
        for destination in self.by_name.values():
            destination.flush()
        if not self._agreement.has_run:
            self._agreement.review(self.by_name.values())
