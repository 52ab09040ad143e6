"""A worker keeps to one backoff for each peer, and still finds a path that has returned."""

import time
from itertools import pairwise

import pytest
from twisted.internet import reactor
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.task import deferLater
from twisted.logger import LogLevel, formatEvent
from zope.interface import implementer_only

from support.rig import sink, source, topology
from support.transports import NETTY, secret
from support.workers import STORM, WorkersTestCase, addresses, place_at, run_all
from txstorm.errors import TransportError
from txstorm.interfaces import IConnection, IRetryingClient
from txstorm.plugins import local
from txstorm.topology.layout import Layout
from txstorm.transport import ReconnectingClient
from txstorm.transport.waiters import Waiters
from txstorm.worker.worker import Worker

SLOW = {NETTY + "min_wait_ms": 2000, NETTY + "max_wait_ms": 4000}
HANDSHAKE_TIMEOUT = 10
STEP = 0.05


class Network:
    """A transport that makes one attempt after another, each of which meets the `fault`."""

    def __init__(self, clock, opaque=False):
        self.clock = clock
        self.opaque = opaque
        """Whether its clients provide nothing optional, as a third party's need not."""
        self.fault = None
        self.dials = {1: [], 2: []}
        self.clients = []

    def strike(self, fault):
        self.fault = fault
        for client in list(self.clients):
            if fault in ("silent", "hangs"):
                client.delivers = False
            else:
                client.ends.fire_all("the link broke")


class Client(ReconnectingClient):
    def __init__(self, network, settings, host, address):
        self.network, self.address, self.ends, self.delivers = network, address, Waiters(), False
        network.clients.append(self)
        super().__init__(settings, network.clock, host, address[1])

    async def attempt(self):
        fault = self.network.fault
        self.network.dials[self.port].append(self.reactor.seconds())
        await deferLater(self.reactor, HANDSHAKE_TIMEOUT if fault == "hangs" else 0)
        if fault == "refuses the secret":
            raise TransportError(fault)
        if fault in ("is down", "hangs"):
            return fault
        self.delivers, ended = fault is None, self.ends.wait()
        self.link_up()
        if fault == "hangs up":
            self.reactor.callLater(0.15, self.ends.fire_all, fault)
        cause = await ended
        self.link_down()
        return cause

    def flush(self):
        while self.ends and self.pending:
            batch = self.take()
            if self.delivers:
                self.reactor.callLater(0, local._servers[self.address].deliver, batch)
        if self.closed:
            self.abort()

    def abort(self):
        self.ends.fire_all("closed")


@implementer_only(IConnection)
class OpaqueClient(Client):
    pass


def make_context(conf):
    network = conf["network"]

    class Context(local.Context):
        def make_client(self, topology_id, host, port):
            kind = OpaqueClient if network.opaque else Client
            return kind(network, self.settings, host, (topology_id, port))

    context = Context(network.clock)
    context.prepare(conf)
    return context


def start(rig, conf, *, opaque=False):
    """Return the network, a list to feed the spout from, and one of what has crossed."""
    network, feed, seen = Network(rig.clock, opaque), [], []
    s = source([], next_tuple=lambda spout: feed and spout.emit([feed.pop()]) and None).spec()
    parts = topology(s=s, z=sink(seen).spec(inputs=s))
    ours = {"storm.messaging.transport": __name__, "network": network}
    rig.start(parts, ["__acker", "s"], ["z"], conf=ours | conf)
    rig.advance(5, 0.1)
    assert [IRetryingClient.providedBy(client) for client in network.clients] == [not opaque] * 2
    return network, feed, seen


def gaps(network, since=0):
    return [round(end - start, 6) for start, end in pairwise(network.dials[2]) if start >= since]


def complaints(rig):
    events = [event for event in rig._events if event["log_level"] >= LogLevel.warn]
    return [line for line in map(formatEvent, events) if "127.0.0.1:2" in line]


@pytest.mark.parametrize("fault", ["is down", "hangs up", "refuses the secret"])
@pytest.mark.parametrize(("protocol", "opaque"), [({}, False), ({}, True), (STORM, False)])
def test_a_failing_peer_gets_a_dial_for_each_wait_and_one_warning(rig, fault, protocol, opaque):
    network, _, _ = start(rig, SLOW | protocol, opaque=opaque)
    network.strike(fault)
    rig.advance(29, 0.1)
    waits = gaps(network, since=1)
    assert len(waits) > 10
    assert 2 <= min(waits) <= max(waits) <= 4
    [warning] = complaints(rig)
    assert fault in warning


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize(
    "faults", [["silent"], ["hangs"], ["silent", "is down"], ["is down", "hangs", "is down"]]
)
def test_standbys_keep_to_the_shortest_wait_too(rig, faults, opaque):
    network, _, _ = start(rig, SLOW, opaque=opaque)
    network.strike(faults[0])
    for network.fault in faults:
        rig.advance(30, 0.1)
    assert len(gaps(network)) >= 3
    assert min(gaps(network)) >= 2


@pytest.mark.parametrize("outage", [0.3, 0.75, 3.1, 10.6])
@pytest.mark.parametrize(
    "faults", [["is down"], ["hangs"], ["is down", "hangs"], ["hangs", "is down"], ["hangs up"]]
)
def test_on_the_default_waits_tuples_flow_within_a_second_of_the_return(rig, faults, outage):
    network, feed, seen = start(rig, {})
    network.strike(faults[0])
    feed.append("late")
    for network.fault in faults:
        rig.advance(outage, STEP)
    assert seen == []
    network.fault = None
    rig.advance(1, STEP)
    assert seen == ["late"]


def test_that_holds_at_the_top_of_the_backoff_curve(rig, monkeypatch):
    monkeypatch.setattr("txstorm.transport.retry.storm_wait_range", lambda *_: (1000, 1000))
    network, feed, seen = start(rig, {})
    network.strike("is down")  # The first attempt comes at once, and the whole wait follows.
    feed.append("late")
    network.fault = None
    rig.advance(1, STEP)
    assert seen == ["late"]


def test_no_standby_is_dialled_for_a_client_that_has_given_up(rig):
    network, feed, seen = start(rig, {NETTY + "max_retries": 2})
    network.strike("is down")
    rig.advance(5, 0.1)
    assert len(network.dials[2]) == 1 + 3
    network.fault = None
    feed.append("late")
    for worker in rig.workers:
        worker.assign(rig.assignment)
    rig.advance(1, 0.1)
    assert seen == ["late"]


def test_standbys_that_give_up_one_after_another_log_one_error(rig):
    network, _, _ = start(rig, {NETTY + "max_retries": 0})
    network.strike("silent")
    network.fault = "is down"
    rig.advance(8, 0.1)
    assert len(network.dials[2]) > 5
    [error] = complaints(rig)
    assert "gave up" in error


class RealSocketTests(WorkersTestCase):
    async def test_a_peer_that_hangs_up_gets_no_more_than_a_dial_for_each_wait(self):
        dials = []

        class HangUp(Protocol):
            def connectionMade(self):
                dials.append(time.monotonic())
                self.transport.loseConnection()

        conf = {NETTY + "min_wait_ms": 400, NETTY + "max_wait_ms": 800}
        conf |= {"storm.messaging.transport": self.transport, "txstorm.drain.timeout.secs": 0.2}
        s = source([], finish=False).spec()
        layout = Layout(topology(s=s, z=sink([]).spec(inputs=s)), conf | secret("1:2"))
        us, peer = where = addresses(2)
        listener = reactor.listenTCP(peer.port, Factory.forProtocol(HangUp), interface=peer.host)
        self.addCleanup(listener.stopListening)
        worker = Worker(reactor, layout, us, place_at(layout, where, ["__acker", "s"], ["z"]))
        began, ended = time.monotonic(), run_all([worker])
        await self.until(lambda: len(dials) >= 4)
        worker.stop()
        await ended
        await deferLater(reactor, 0)  # A last wake-up may be on its way.
        assert dials[3] - began >= 3 * 0.4


class ZeroMQTests(RealSocketTests):
    transport = "txstorm.plugins.zeromq.Context"
