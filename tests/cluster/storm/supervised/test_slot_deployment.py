"""A real worker under the deployment, on a fake clock, with ZooKeeper in a dict."""

import itertools
import sys

import msgspec
import pytest
from twisted.internet.defer import Deferred, execute
from twisted.logger import Logger, globalLogPublisher

from support.rig import bolt, sink, source, topology
from support.slots import Znodes, make_slot
from txstorm import JavaBolt
from txstorm.cluster.files import load_layout
from txstorm.cluster.storm.manifest import SECRET_CREDENTIAL, SURVIVED
from txstorm.cluster.storm.supervised import slot_deployment
from txstorm.cluster.storm.supervised.heartbeat import Heartbeat
from txstorm.cluster.storm.supervised.slot_deployment import (
    SlotDeployment,
    check_placement,
    open_deployment,
)
from txstorm.cluster.storm.supervised.zookeeper import ClusterState, Placement
from txstorm.cluster.storm.thrift import storm
from txstorm.errors import AssignmentError, TxStormError
from txstorm.topology.layout import Layout
from txstorm.wire.kryo import Kryo
from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address, Assignment


class Node:
    """The worker on port 1 has a deployment. Any other is the rig's alone."""

    def __init__(self, rig, folder):
        self.rig = rig
        self.slot = make_slot(folder)
        self.znodes = Znodes()
        self.state = ClusterState(self.znodes, self.slot)
        self.heart = Heartbeat(self.slot, self.slot.read_conf(), rig.clock.seconds)
        self.in_thread = execute

    def start(self, job, *hands, status="ACTIVE"):
        rig = self.rig
        rig.start(job, *hands, conf=self.slot.read_conf(), only=range(2, 9))
        self.hands = {at.port: hand for at, hand in rig.assignment.executors.items()}
        self.znodes.set_status(status)
        self.znodes.assign(self.hands)
        placement = self.state.read_placement()
        rig.assignment = placement.assignment
        self.worker = rig.add_worker(1)
        self.deployment = SlotDeployment(
            self.worker, placement, self.state, lambda *call: self.in_thread(*call), self.heart
        )
        self.deployment.start()
        self.exit = rig.runs[self.worker].addCallback(
            lambda _: Deferred.fromCoroutine(self.deployment.conclude())
        )
        self.exited = False
        self.exit.addCallback(lambda _: setattr(self, "exited", True))
        rig.settle()
        return self

    def acked(self):
        beat = self.state.read_statistics()
        spouts = [one.specific.spout for one in beat.executor_stats.values() if one.specific.spout]
        return spouts[0].acked[":all-time"]["default"]


@pytest.fixture
def node(rig, tmp_path):
    node = Node(rig, tmp_path)
    yield node
    if hasattr(node, "deployment"):
        globalLogPublisher.removeObserver(node.deployment._reports.observe)


class Tap:
    """A spout that emits what it is offered, into a sink."""

    def __init__(self):
        self.offered, self.seen = [], []

        def next_tuple(spout):
            if self.offered:
                spout.emit([self.offered[0]], tup_id=self.offered.pop(0))

        spout = source([], next_tuple=next_tuple).spec()
        self.job = topology(s=spout, b=sink(self.seen).spec(inputs=spout))

    def flows(self, rig):
        before = len(self.seen)
        self.offered.append(1)
        rig.advance(1)
        return len(self.seen) > before


@pytest.mark.parametrize("status", ["INACTIVE", "REBALANCING", "KILLED"])
def test_spouts_run_only_while_the_topology_is_active(rig, node, status):
    tap = Tap()
    node.start(tap.job, status=status)
    assert not tap.flows(rig)
    assert node.acked() == 0  # It is up, though its spout has not begun.
    node.znodes.set_status("ACTIVE")
    assert tap.flows(rig)
    node.znodes.set_status(status)
    rig.settle()
    assert not tap.flows(rig)


def test_the_timer_makes_up_for_a_lost_watch(rig, node):
    tap = Tap()
    node.start(tap.job, status="INACTIVE")
    node.znodes.watches.clear()
    node.znodes.set_status("ACTIVE")
    rig.advance(8)
    assert not tap.flows(rig)
    rig.advance(1)
    assert tap.flows(rig)


def test_it_follows_a_peer_that_moves(rig, node):
    tap = Tap()
    node.start(tap.job, ["s", "__acker"], ["b"])
    assert tap.flows(rig)
    rig.kill(rig.workers[0])
    node.znodes.assign({1: node.hands[1], 3: node.hands[2]})
    rig.assignment = node.state.read_placement().assignment
    rig.add_worker(3)
    rig.advance(1)
    assert tap.flows(rig)


def test_a_peer_that_stays_out_of_reach_is_shown_once_and_a_shorter_outage_is_not(rig, node):
    def outages():  # The rig's other workers log in this process too.
        return [text for text in node.znodes.errors("s") if "has not reached" in text]

    node.start(Tap().job, ["s", "__acker"], ["b"])
    rig.kill(rig.workers[0])
    rig.advance(100)
    peer = rig.add_worker(2)
    rig.advance(30)
    rig.kill(peer)
    rig.advance(100)
    assert outages() == []
    rig.advance(200)
    (error,) = outages()
    assert error.startswith("Worker 127.0.0.1:1 has not reached 127.0.0.1:2 for 120 s: ")
    assert error.endswith(SURVIVED)


@pytest.mark.parametrize("change", ["gone", "moved", "grown"])
def test_it_stops_with_no_error_when_its_own_executors_change(rig, node, change):
    node.start(Tap().job, ["s", "__acker"], ["b"])
    rig.advance(1)
    if change == "gone":
        node.znodes.put("assignments", None)
    else:
        node.znodes.assign({1 if change == "grown" else 3: rig.layout.executors})
    rig.advance(1, 0.01)
    assert (node.exited, node.worker.failure, node.znodes.errors("s")) == (True, None, [])
    assert node.state.read_statistics() is None


def test_an_assignment_that_is_partial_or_broken_is_not_followed(rig, node):
    tap = Tap()
    node.start(tap.job, ["s", "__acker"], ["b"])
    node.znodes.put("assignments", b"nonsense")
    assert tap.flows(rig)
    node.znodes.assign({1: node.hands[1]})
    assert tap.flows(rig)
    assert "placed 0 times" in rig.log
    node.znodes.set_status("INACTIVE")
    rig.settle()
    assert not tap.flows(rig)


def test_it_works_through_an_outage_and_catches_up_at_once(rig, node):
    tap = Tap()
    node.start(tap.job)
    rig.advance(1)
    node.znodes.away = True
    node.znodes.watches.clear()
    rig.advance(61, 1)
    assert tap.flows(rig)
    assert rig.log.count("Keeping version") == 1
    node.znodes.set_status("INACTIVE")
    node.znodes.away = False
    node.znodes.listeners[0]("CONNECTED")
    rig.settle()
    assert not tap.flows(rig)
    assert node.acked() == 1


def test_calls_that_hang_neither_pile_up_nor_stop_the_beats_nor_outlast_the_grace(rig, node):
    tap, calls = Tap(), []
    node.start(tap.job)
    node.in_thread = lambda *call: calls.append(Deferred()) or calls[-1]
    rig.advance(300, 2)
    assert (len(calls), tap.flows(rig)) == (2, True)
    assert node.heart._renewed_until > rig.clock.seconds()
    rig.paused.add("b")
    tap.offered.append(1)
    rig.advance(1)
    node.deployment.stop()
    rig.advance(2.5, 0.01)
    assert node.exited


def test_statistics_wait_for_the_spout_and_then_follow_the_setting(rig, node):
    tap = Tap()
    rig.paused.add("s")
    node.start(tap.job)
    rig.advance(2)
    assert node.state.read_statistics() is None
    rig.paused.clear()
    rig.advance(1)
    assert tap.flows(rig)
    rig.advance(55, 1)
    assert node.acked() == 0
    rig.advance(5, 1)
    assert node.acked() == 1


def raising(rows, **attributes):
    def process(self, tup):
        raise ValueError(f"no {{{tup.values.n}}}")

    spout = source(rows, finish=False, tracked=False).spec()
    return topology(s=spout, b=bolt(process, (), **attributes).spec(inputs=spout))


def test_a_fatal_traceback_is_the_components_one_error(rig, node):
    node.start(raising([7]))
    rig.advance(1, 0.01)
    (error,) = node.znodes.errors("b")
    assert "in process\n    raise ValueError" in error
    assert error.endswith("ValueError: no {7}")
    assert (node.exited, node.znodes.errors("s"), node.state.is_finished()) == (True, [], False)


@pytest.mark.parametrize(("task", "shown_for"), [(2, "b"), (1, "s")], ids=["bolt", "acker"])
def test_a_tuple_that_cannot_be_read_is_an_error(rig, node, task, shown_for):
    job, seen = Tap().job, []
    job.config = {"txstorm.storm.protocol": True}
    job.idle = sink(seen).spec(name="z", inputs=job.s)
    node.start(job, ["__acker", "b", "s"], ["z"])
    client = next(client for client in rig.clients if client.port == 1)
    client.send(task, Kryo().dump_tuple(3, 4, {}, ["one", "too many"]))
    rig.advance(1)
    (error,) = node.znodes.errors(shown_for)
    assert "Dropped 1 tuple: it cannot be decoded" in error
    assert f"for task {task}, from " in error
    assert error.endswith(SURVIVED)


def test_a_failure_with_no_traceback_is_an_error_too(rig, node):
    node.start(Tap().job).worker.fail("cannot listen")
    rig.advance(1, 0.01)
    assert node.znodes.errors("s") == ["Worker 127.0.0.1:1 failed: cannot listen"]


def test_a_traceback_that_was_sent_as_survived_does_not_hide_the_verdict(rig, node):
    node.start(Tap().job)
    Logger("txstorm.worker").error("it broke", component="b")
    rig.advance(1)
    node.worker.fail("it broke")
    rig.advance(1, 0.01)
    assert node.znodes.errors("s") == ["Worker 127.0.0.1:1 failed: it broke"]


def test_a_flood_of_errors_is_thinned_and_the_newest_are_kept(rig, node):
    node.start(Tap().job)
    numbers, counts = itertools.count(), []
    for second in range(23):
        for _ in range(20):
            Logger("txstorm.worker").error("error {n}", n=next(numbers), component="b")
        rig.advance(1)
        if second in (0, 9, 12):
            counts.append(len(node.znodes.errors("b")))
    assert counts == [5, 5, 10]
    assert [int(text.removesuffix(SURVIVED).split()[-1]) for text in node.znodes.errors("b")] == [
        *range(215, 220),
        *range(415, 420),
    ]


def test_only_txstorms_errors_and_its_warnings_of_a_component_are_shown(rig, node):
    node.start(Tap().job)
    Logger("topology.b.2").error("its own", component="b")
    Logger("txstorm.worker").warn("no link")
    Logger("txstorm.worker").warn("may be hung", component="b")
    rig.advance(1)
    assert (node.znodes.errors("s"), node.znodes.errors("b")) == ([], ["may be hung" + SURVIVED])


def finite():
    spout = source(range(3)).spec()
    return topology(s=spout, b=sink([]).spec(inputs=spout))


def test_a_finished_worker_does_not_exit_until_it_has_left_its_mark(rig, node):
    node.start(finite())
    node.znodes.away = True
    rig.advance(60)
    assert (node.worker.phase, node.exited) == (Phase.FINISHED, False)
    node.znodes.away = False
    rig.advance(1)
    assert (node.exited, node.state.is_finished(), node.acked()) == (True, True, 3)
    assert not node.state.was_cut_short(node.hands[1])
    assert node.znodes.errors("s") == []


def test_finishing_after_a_restart_is_an_error_in_the_ui(rig, node):
    node.state.note_start([range(2, 3)])
    node.start(finite())
    rig.advance(3, 0.01)
    (error,) = node.znodes.errors("s")
    assert "finished after 1 restart: results may hold repeats or gaps" in error


JOB = """
from txstorm import Spout, Topology
class Job(Topology):
    s = type("Idle", (Spout,), {"next_tuple": lambda self: None}).spec()
"""


@pytest.fixture
def opening(rig, tmp_path, monkeypatch):
    """Runs `open_deployment`, and gives the worker, or else what the UI was told."""

    def open_with(job=JOB, secret="s3cret", conf=None, chosen=()):
        (tmp_path / "submitted.py").write_text(JOB)
        fingerprint = load_layout(str(tmp_path / "submitted.py"), {}).numbering
        slot, znodes = make_slot(tmp_path, conf, fingerprint=fingerprint, chosen=chosen), Znodes()
        slot.path("resources", "app", "job.py").write_text(job)
        slot.path("slot.json").write_bytes(msgspec.json.encode(slot))
        znodes.assign({1: [range(1, 2), range(2, 3)]})
        if secret:
            znodes.put("credentials", storm.Credentials({SECRET_CREDENTIAL: secret}))
        monkeypatch.setattr(ClusterState, "connect", lambda *_: ClusterState(znodes, slot))
        try:
            return open_deployment(rig.clock, slot.path("slot.json")).worker
        except TxStormError:
            ((component, text, host),) = reports
            assert (component, host) == ("s", "127.0.0.1")
            return text

    reports = []
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(Heartbeat, "start", lambda heart: None)
    monkeypatch.setattr(slot_deployment, "make_in_thread", lambda reactor: execute)
    monkeypatch.setattr(
        slot_deployment, "report_start_error", lambda slot, *report: reports.append(report)
    )
    return open_with


def test_the_credential_turns_authentication_on(opening):
    settings = opening(conf={"storm.messaging.netty.flush_timeout_ms": 600_000}).layout.settings
    assert (settings.authentication, settings.secret) == (True, "s3cret")
    assert settings.flush_timeout_ms == 5000


@pytest.mark.parametrize("is_chosen", [False, True])
def test_storms_defaults_reach_a_worker_only_if_the_user_chose_them(opening, is_chosen):
    conf = {"topology.message.timeout.secs": 30, "storm.messaging.netty.flush_timeout_ms": 600_000}
    layout = opening(conf=conf, chosen=list(conf) if is_chosen else []).layout
    assert {key: layout.conf[key] for key in conf if key in layout.conf} == (
        conf if is_chosen else {}
    )


def test_with_no_credential_it_runs_only_if_told_to_be_insecure(opening):
    assert opening(secret=None, conf={"txstorm.messaging.insecure": True}).address.port == 1


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"secret": None}, f"no credential {SECRET_CREDENTIAL}"),
        ({"job": "import nothing_here"}, "No module named 'nothing_here'"),
        ({"job": JOB.replace("spec()", "spec(par=2)")}, "other components, tasks or streams"),
    ],
)
def test_a_bad_start_is_told_to_the_ui(opening, change, complaint):
    assert complaint in opening(**change)


def test_a_host_that_only_its_own_node_could_reach_is_refused():
    layout = Layout(topology(s=source([]).spec()), {})
    here, there = Address("localhost", 1), Address("192.0.2.1", 1)
    for address in here, there:
        check_placement(Placement(Assignment.deal(layout, [address]), address), layout)
        with pytest.raises(AssignmentError, match="localhost means loopback"):
            check_placement(Placement(Assignment.deal(layout, [here, there]), address), layout)


def test_a_python_worker_refuses_a_java_executor(rig):
    spout = source([]).spec()
    with pytest.raises(AssignmentError, match="'j', which is Java"):
        rig.start(topology(s=spout, j=JavaBolt.spec(full_class_name="a.B", inputs=spout)))
