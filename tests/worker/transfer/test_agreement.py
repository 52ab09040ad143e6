"""Workers whose topologies differ refuse each other, and only a newcomer fails for it."""

import os
from unittest.mock import patch

import msgspec
import pytest
from twisted.logger import LogLevel, formatEvent

from support.paths import Paths
from support.processes import free_ports
from support.rig import sink, source, topology
from support.workers import STORM
from txstorm import Grouping
from txstorm.topology.layout import Layout
from txstorm.wire.native import control, greeting
from txstorm.wire.native.greeting import Greeting
from txstorm.worker.transfer.agreement import ADVICE

STEP = 0.1
BY_USER = "'count' groups 'src' by ['user'] here, but by ['page'] at 127.0.0.1:{}"
BY_PAGE = "'count' groups 'src' by ['page'] here, but by ['user'] at 127.0.0.1:{}"


class Job:
    """A spout on worker 1 that the test feeds, a bolt on worker 2, and perhaps an acker on 3."""

    def __init__(self, rig, only=None, conf=None, workers=2):
        self.rig, self.feed, self.seen = rig, [], []
        hands = (
            [["__acker", "src"], ["count"]] if workers == 2 else [["src"], ["count"], ["__acker"]]
        )
        rig.start(self.topology("user"), *hands, conf=conf, only=only)
        rig.advance(1, STEP)

    def topology(self, key):
        def next_tuple(spout):
            if self.feed:
                spout.emit([self.feed.pop(0), "page"])

        src = source([], next_tuple=next_tuple, outputs=["user", "page"]).spec()
        return topology(src=src, count=sink(self.seen).spec(inputs={src: Grouping.fields(key)}))

    def add(self, port, key="page", conf=None):
        layout = Layout(self.topology(key), self.rig.layout.conf | (conf or {}))
        return self.rig.add_worker(port, layout)

    def kill(self, port):
        [worker] = [each for each in self.rig.workers if each.address.port == port]
        self.rig.kill(worker)
        self.rig.advance(0.2, STEP)
        self.rig._events.clear()

    def complaints(self, level=LogLevel.warn):
        return [formatEvent(event) for event in self.rig._events if event["log_level"] >= level]


def test_two_new_workers_both_fail_and_no_tuple_passes(rig):
    job = Job(rig, only=[1])
    job.feed.append("early")
    job.add(2)
    rig.advance(0.5, STEP)
    assert rig.has_ended()
    assert [worker.failure for worker in rig.workers] == [
        f"{BY_USER.format(2)}: {ADVICE}",
        f"{BY_PAGE.format(1)}: {ADVICE}",
    ]
    assert (job.seen, job.complaints()) == ([], [])


@pytest.mark.parametrize("workers", [2, 3])
def test_a_live_topology_logs_once_and_outlasts_a_bad_worker_that_keeps_returning(rig, workers):
    job = Job(rig, workers=workers)
    job.kill(2)
    live = list(rig.workers)
    job.feed.append("held")
    for _ in range(3):
        bad = job.add(2)
        rig.advance(1, STEP)
        assert rig.runs[bad].called
        assert bad.failure.startswith(BY_PAGE.format(1))
    assert [BY_USER.format(2) in line for line in job.complaints()] == [True] * len(live)
    assert (job.seen, rig.stats.dropped) == ([], 0)
    job.add(2, "user")
    rig.advance(1, STEP)
    assert job.seen == ["held"]
    assert [worker.failure for worker in live] == [None] * len(live)


@pytest.mark.parametrize("port", [1, 2])
@pytest.mark.parametrize("is_on", [False, True])
def test_a_newcomer_with_the_other_protocol_fails_and_the_live_worker_does_not(rig, is_on, port):
    job = Job(rig, conf=dict.fromkeys(STORM, is_on))
    rig.advance(3, STEP)
    job.kill(port)
    [live] = rig.workers
    bad = job.add(port, "user", dict.fromkeys(STORM, not is_on))
    job.feed.append("held")
    rig.advance(2, STEP)
    here, there = ("off", "on") if is_on else ("on", "off")
    assert f"storm.protocol is {here} here, but {there} at" in bad.failure
    [error] = job.complaints(LogLevel.error)
    assert f"storm.protocol is {there} here, but {here} at" in error
    assert (live.failure, job.seen) == (None, [])


def test_bad_workers_that_match_each_other_still_fail(rig):
    job = Job(rig, workers=3)
    job.kill(2)
    job.kill(3)
    bad = [job.add(2), job.add(3)]
    rig.advance(1, STEP)
    assert [worker.failure for worker in bad] == [f"{BY_PAGE.format(1)}: {ADVICE}"] * 2
    assert rig.workers[0].failure is None


def test_a_newcomer_waits_until_every_peer_has_been_told(rig):
    job = Job(rig, workers=3)
    job.kill(2)
    rig.passes = lambda port, message: port != 3
    bad = job.add(2)
    rig.advance(3, STEP)
    assert (bad.failure, len(job.complaints())) == (None, 1)
    rig.passes = lambda *_: True
    rig.advance(0.3, STEP)
    assert bad.failure
    assert len(job.complaints()) == 2


def test_it_does_not_wait_for_ever(rig):
    job = Job(rig, workers=3)
    job.kill(2)
    rig.passes = lambda port, message: port != 3
    bad = job.add(2)
    rig.advance(11.5, STEP)
    assert bad.failure.startswith(BY_PAGE.format(1))


@pytest.mark.parametrize("lost", range(6))
def test_any_greeting_may_be_lost(rig, lost):
    job, greetings = Job(rig, only=[1]), []

    def passes(port, message):
        if greeting.is_greeting(message.message):
            greetings.append(message)
            return len(greetings) != lost + 1
        return True

    rig.passes = passes
    job.add(2)
    rig.advance(12, STEP)
    assert [worker.failure[:20] for worker in rig.workers] == ["'count' groups 'src'"] * 2


def test_a_bad_worker_is_told_though_the_link_to_its_address_is_half_open(rig):
    paths = Paths(rig.clock)
    job = Job(rig, conf=paths.conf)
    paths.to(2)[0].half_open = True
    paths.to(2)[0].link_down = lambda: None
    job.kill(2)
    bad = job.add(2)
    rig.advance(1.5, STEP)
    assert bad.failure.startswith(BY_PAGE.format(1))
    assert len(job.complaints(LogLevel.error)) == 1


def test_two_workers_that_have_run_both_wait_and_neither_is_called_hung(rig):
    job = Job(rig)
    job.kill(2)
    other = job.add(2)
    other._transfer._agreement.has_run = True
    rig.advance(2, STEP)
    dialled = len(rig.clients)
    rig.advance(15, STEP)
    assert [worker.failure for worker in rig.workers] == [None, None]
    assert [line[:8] for line in job.complaints()] == ["Refusing"] * 2
    assert len(rig.clients) == dialled
    assert other.destinations()[0].last_failure.cause == BY_PAGE.format(1)


def test_a_worker_whose_envelopes_cannot_be_read_is_still_named(rig):
    job = Job(rig, only=[1])
    rig.passes = lambda port, message: greeting.is_greeting(message.message)
    job.add(2)
    rig.advance(1, STEP)
    assert [worker.failure[:20] for worker in rig.workers] == ["'count' groups 'src'"] * 2


def test_a_worker_that_knows_no_greetings_is_refused_in_the_end(rig):
    Job(rig, only=[1])
    rig.passes = lambda port, message: port == 1
    context = rig.make_context(rig.layout.conf)
    context.bind(rig.layout.settings.topology_name, 2)
    client = context.connect(rig.layout.settings.topology_name, "127.0.0.1", 1)
    client.send(0, msgspec.msgpack.encode([control.Sender("127.0.0.1:2", 1, 1), "unknown"]))
    rig.advance(11.5, STEP)
    context.term()
    assert rig.workers[0].failure.startswith("the topology at 127.0.0.1:2 differs, and that worker")
    assert "No answer" not in rig.log
    assert "Dropped" not in rig.log


@pytest.mark.parametrize(
    ("payload", "warning"),
    [
        (greeting.MAGIC + b"{", "it cannot be decoded"),
        (greeting.encode(Greeting("{x}:9", 1, None, True, {"a": "b"})), "not in the assignment"),
    ],
)
def test_a_greeting_from_no_peer_changes_nothing(rig, payload, warning):
    job = Job(rig)
    rig.clients[0].send(0, payload)
    job.feed.append("after")
    rig.advance(1, STEP)
    [line] = job.complaints()
    assert warning in line
    assert (job.seen, len(rig.clients)) == (["after"], 2)


JOB = """
from txstorm import Bolt, Grouping, Spout, Topology

KEYS = {"user", "page", "day"}

class Visits(Spout):
    outputs = sorted(KEYS, reverse=False)
    def next_tuple(self):
        self.emit([1, 2, 3])
        self.finish()

class Show(Bolt):
    def process(self, tup):
        print("got", tup.values.user)

class Job(Topology):
    visits = Visits.spec(par=2)
    show = Show.spec(inputs={visits: Grouping.custom(lambda values, tasks: KEYS and tasks[0])})
"""


@pytest.mark.large
@pytest.mark.parametrize("edited", [False, True])
def test_processes_differ_by_their_topologies_and_not_by_path_or_hash_seed(shell, edited):
    ports = free_ports(2)
    copy = JOB.replace("reverse=False", f"reverse={edited}")
    names = shell.write("job.py", JOB), shell.write("copy.py", "# A copy.\n" + copy)
    shell.assign(names[0], ports)
    workers = []
    for seed, (name, port) in enumerate(zip(names, ports, strict=True)):
        with patch.dict(os.environ, PYTHONHASHSEED=str(seed)):
            workers.append(shell.worker(name, port))
    assert [worker.wait().status for worker in workers] == [int(edited)] * 2
    assert sum(worker.out.count("got 3") for worker in workers) == (0 if edited else 2)
    assert [worker.out.count("#error") for worker in workers] == [int(edited)] * 2
    named = "'visits' emits ['day', 'page', 'user'] here, but ['user', 'page', 'day'] at"
    assert (named in workers[0].out) == edited
