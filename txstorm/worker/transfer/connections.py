"""The connection to another worker, and the sending of batches on it, in either protocol."""

from collections.abc import Callable

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from txstorm.errors import ConnectionClosed
from txstorm.interfaces import ConnectionStatus, IConnection, IExplainingClient, LinkFailure
from txstorm.transport import TaskMessage
from txstorm.wire.native.control import CONTROL_TASK
from txstorm.worker.assignment import Address
from txstorm.worker.channels.channel import Channel
from txstorm.worker.transfer.agreement import Agreement, TopologyCheck

Dial = Callable[[], IConnection]
"""Makes a new connection to one worker."""


class Destination:
    """Another worker, the connection to it, and its part of the transfer queue."""

    connection: IConnection

    def __init__(self, agreement: Agreement, address: Address, dial: Dial) -> None:
        self.address = address
        self.dial = dial
        self.check = TopologyCheck(agreement, address)
        self.channels: list[Channel] = []
        self._runtime = agreement.runtime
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
        """The latest failure of this connection, or else of a connection that it replaced."""
        failure = None if self._explainer is None else self._explainer.last_failure
        return failure or self._earlier_failure

    def use(self, connection: IConnection) -> None:
        self._earlier_failure = self.last_failure
        self._explainer = IExplainingClient(connection, None)
        self.connection = connection
        self._blocked = False

    def carry(self, channels: list[Channel]) -> None:
        """From now on, send what is put in `channels` and in no others."""
        self.channels = channels

    def hang_up(self) -> None:
        self.connection.close()

    def close(self) -> None:
        """The worker has left the assignment."""
        self.hang_up()

    def flush(self) -> None:
        """Send all that is ready, as one batch. Tuples that cannot go yet stay in the channels."""
        if self._blocked:
            return
        if not self.is_connected:
            self._note_no_link()
            self._block_until(self.connection.when_ready())
            return
        batch = self._take_batch()
        if self.check.greeting_is_due:
            batch.append(TaskMessage(CONTROL_TASK, self.check.take_greeting()))
        if batch:
            self.connection.send_batch(batch)
            self._block_until(self.connection.when_writable())

    def _take_batch(self) -> list[TaskMessage]:
        raise NotImplementedError

    def _note_no_link(self) -> None:
        self.check.note_no_link()

    def _block_until(self, event: Deferred[None]) -> None:
        if not event.called:
            self._blocked = True
            event.addCallback(self._resume)
        event.addErrback(Failure.trap, ConnectionClosed)

    def _resume(self, _: None) -> None:
        self._blocked = False
        self._runtime.reactor_waker.wake()
