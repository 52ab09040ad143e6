"""Exchanges Kryo tuples with workers that may be JVMs, and reports backpressure and load."""

from collections.abc import Sequence
from math import inf

from twisted.internet.defer import Deferred

from txstorm.interfaces import IConnection, IContext, IReportingServer, ITaskMessage
from txstorm.worker.assignment import Address
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import Dial
from txstorm.worker.transfer.storm.backpressure import BackpressureTracker
from txstorm.worker.transfer.storm.codec import TupleCodec
from txstorm.worker.transfer.storm.storm_peer import StormPeer
from txstorm.worker.transfer.transfer import Transfer

REPORT_INTERVAL = 5.0


class StormTransfer(Transfer[StormPeer]):
    def __init__(self, runtime: Runtime, queues: ChannelRegistry, context: IContext, us: Address):
        super().__init__(runtime, queues, context, us)
        component_of = runtime.layout.component_of
        self.bolt_tasks = frozenset(t for t in queues.executor_of if component_of[t].is_bolt)
        self.flag_all_at = inf
        """From this time on, every bolt is reported as full."""
        self._codec = TupleCodec(runtime.layout)
        self._backpressure = BackpressureTracker(runtime, queues, self._codec, self._hear_greeting)
        self._server: IReportingServer | None = None
        self._reported: frozenset[int] | None = None
        self._next_report = 0.0

    def _make_peer(self, address: Address, dial: Dial) -> StormPeer:
        return StormPeer(self._agreement, self._codec, address, dial)

    def start(self, server: IConnection) -> None:
        self._server = IReportingServer(server, None)

    def _receive(self, batch: Sequence[ITaskMessage]) -> Deferred[None] | None:
        return self._backpressure.receive(batch)

    def flush(self) -> None:
        self._backpressure.update()
        self.report_backpressure()
        super().flush()

    def report_backpressure(self) -> None:
        """Tell the peers which tasks are full, if that has changed."""
        flags_all = self._runtime.now() >= self.flag_all_at
        full = self.bolt_tasks if flags_all else self._backpressure.full
        if full != self._reported and self._server is not None:
            self._reported = full
            not_full = self._queues.executor_of.keys() - full
            self._server.report_backpressure(sorted(full), sorted(not_full))

    def beat(self) -> None:
        if is_due := self._runtime.now() >= self._next_report:
            self._next_report = self._runtime.now() + REPORT_INTERVAL
            self._reported = None  # A peer that missed a flag's end would hold back for ever.
            self.report_backpressure()
        if self._runtime.loads is None:
            return
        ours = self._backpressure.loads()
        if is_due and self._server is not None:
            self._server.report_load(ours)
        self._runtime.loads.update(ours)
        for peer in self.peers.values():
            self._runtime.loads.update(peer.loads())
