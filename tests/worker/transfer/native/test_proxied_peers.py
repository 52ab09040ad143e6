"""A worker's assignment may name a proxy in place of its peer."""

import pytest

from support.rig import sink, source, topology
from txstorm.config import KEYS
from txstorm.plugins import local
from txstorm.transport import TaskMessage
from txstorm.wire.kryo import Kryo
from txstorm.worker import Address, Assignment

PROXY = 100  # A worker's proxy is this much above its port.


@pytest.fixture
def proxied(rig, monkeypatch):
    """Starts the worker at `port`, with an assignment that names the proxies of `others`."""
    connect = local.Context.connect
    monkeypatch.setattr(
        local.Context,
        "connect",
        lambda self, name, host, port: connect(self, name, host, port % PROXY),
    )

    def start(port, others):
        executors = {
            Address(at.host, at.port + PROXY * (at.port in others)): hand
            for at, hand in rig.assignment.executors.items()
        }
        return rig.start_worker(rig.layout, Address("127.0.0.1", port), Assignment(1, executors))

    return start


def plan(rig, seen, finish=True):
    src = source(range(50), finish=finish).spec()
    job = topology(src=src, out=sink(seen).spec(inputs=[src]))
    rig.start(job, ["src"], ["out"], ["__acker"], only=())


@pytest.mark.parametrize(
    "proxies",
    [([2], [], []), ([], [1], []), ([2], [1], []), ([2, 3], [1, 3], [1, 2])],
    ids=["to the bolt", "to the spout", "both ways", "everywhere"],
)
def test_tuples_and_acks_pass(rig, proxied, proxies):
    seen = []
    plan(rig, seen)
    for port, others in enumerate(proxies, 1):
        proxied(port, others)
    rig.finish(within=10)
    assert seen == list(range(50))
    assert (rig.stats.overall.replayed, rig.stats.dropped) == (0, 0)


def test_a_restarted_worker_finds_its_peer_again(rig, proxied):
    seen = []
    plan(rig, seen, finish=False)
    first, *_ = proxied(1, [2]), proxied(2, [1]), proxied(3, [])
    rig.advance(3, 0.1)
    rig.kill(first)
    proxied(1, [2])
    rig.advance(5, 0.1)
    assert seen == list(range(50)) * 2


def test_a_worker_that_no_proxy_leads_to_stays_a_stranger(rig, proxied):
    seen = []
    plan(rig, seen)
    rig.passes = lambda port, message: port != PROXY + 2
    first, *_ = proxied(1, [2]), proxied(2, []), proxied(3, [])
    rig.advance(5, 0.1)
    assert [peer.alias for peer in first.destinations()] == [None, None]
    assert seen == []


def test_a_kryo_tuple_is_dropped_with_the_setting_that_would_take_it(rig):
    plan(rig, [])
    worker = rig.add_worker(2)
    worker._transfer._receive([TaskMessage(2, Kryo("2.8.8").dump_tuple(3, 4, {}, [1]))])
    assert f"set {KEYS['storm_protocol']} to true" in rig.log
