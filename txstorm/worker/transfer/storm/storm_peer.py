"""Another worker, which may be a JVM."""

from twisted.python.failure import Failure

from txstorm.errors import ConnectionClosed
from txstorm.interfaces import IConnection, IReportedClient
from txstorm.transport import TaskMessage
from txstorm.worker.assignment import Address
from txstorm.worker.transfer.agreement import Agreement
from txstorm.worker.transfer.connections import Destination, Dial
from txstorm.worker.transfer.storm.codec import TupleCodec


class StormPeer(Destination):
    """Gets one message for each tuple, except for the tasks that it reports as full."""

    def __init__(self, agreement: Agreement, codec: TupleCodec, address: Address, dial: Dial):
        super().__init__(agreement, address, dial)
        self._codec = codec
        self._reports: IReportedClient | None = None

    def use(self, connection: IConnection) -> None:
        super().use(connection)
        self._reports = IReportedClient(connection, None)
        self._await_report()

    def hang_up(self) -> None:
        self.connection.close().addCallback(self._count_unsent)

    def _count_unsent(self, unsent: int) -> None:
        if unsent:
            self._runtime.drops.record(unsent, "their task moved before they left", self.address)

    def loads(self) -> dict[int, float]:
        """How full each of the peer's tasks is. A task with no report counts as empty."""
        reported: dict[int, float] = {}
        if self._reports is not None:
            reported = {**self._reports.loads, **dict.fromkeys(self._reports.backpressured, 1.0)}
        return {channel.task: reported.get(channel.task, 0.0) for channel in self.channels}

    def _await_report(self, _: None = None) -> None:
        self._runtime.reactor_waker.wake()
        if self._reports is not None:
            reported = self._reports.when_reported()
            reported.addCallbacks(self._await_report, Failure.trap, errbackArgs=(ConnectionClosed,))

    def _take_batch(self) -> list[TaskMessage]:
        if self.check.is_refused:
            return []
        full = frozenset() if self._reports is None else self._reports.backpressured
        batch = []
        for channel in self.channels:
            if channel.waiting() and channel.task not in full:
                batch += self._codec.empty(channel)
                channel.unconfirmable = channel.taken
                channel.release()
        return batch
