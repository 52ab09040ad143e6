"""`WorkerService` in a host's process, on the real reactor. trial fails any timer or port left."""

import shutil
import signal
import socket
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from twisted.application.service import IService, MultiService
from twisted.internet import reactor
from twisted.internet.defer import CancelledError, Deferred
from twisted.trial.unittest import TestCase
from zope.interface.verify import verifyObject

from support.pages import blocks, with_ports
from support.processes import WORDCOUNT, free_ports, until
from txstorm import Bolt, ReliableSpout, Topology
from txstorm.cluster.local.assignment_file import format_assignment
from txstorm.errors import AssignmentError, ConfigError, TopologyError
from txstorm.service import WorkerService
from txstorm.topology.layout import Layout
from txstorm.worker import Address, Assignment


class Numbers(ReliableSpout):
    outputs = ["n"]

    def initialize(self, conf, context):
        self.n, self.total, self.sent = 0, conf["total"], conf["notes"].sent

    def next_tuple(self):
        if self.n == self.total:
            return self.finish()
        self.n += 1
        self.sent.append(self.n)
        self.emit([self.n], tup_id=self.n)


class Keep(Bolt):
    def initialize(self, conf, context):
        self.notes = conf["notes"]

    def process(self, tup):
        self.notes.kept.append(tup.values.n)
        if tup.values.n == 1:
            reactor.callFromThread(self.notes.flowing.callback, None)
        if tup.values.n == self.notes.poison:
            raise ValueError("poison")
        if tup.values.n == 2 and self.notes.in_thread:
            thread = threading.Thread(target=self.notes.in_thread(self), name="saver")
            thread.start()
            thread.join()

    def save(self):
        raise KeyError("unsaved")

    def cleanup(self):
        self.notes.cleanups += 1


class Job(Topology):
    numbers = Numbers.spec()
    keep = Keep.spec(inputs=numbers)


class Notes:
    def __init__(self, poison=None, in_thread=None):
        self.in_thread = in_thread
        self.sent, self.kept, self.cleanups = [], [], 0
        self.flowing, self.poison = Deferred(), poison


class Embedded(TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(TemporaryDirectory()))

    def make(self, notes, total=50, workers=1, conf=None):
        self.ports = ports = free_ports(workers)
        layout, path = Layout(Job, {}), self.folder / f"{ports[0]}.yaml"
        assignment = Assignment.deal(layout, [Address("127.0.0.1", port) for port in ports])
        path.write_text(format_assignment(assignment, layout))
        conf = {"notes": notes, "total": total, **(conf or {})}
        return [WorkerService(Job, assignment=path, port=port, conf=conf) for port in ports]

    async def test_two_workers_of_one_topology_finish(self):
        notes, host = Notes(), MultiService()
        services = self.make(notes, workers=2)
        for service in services:
            verifyObject(IService, service)
            service.setServiceParent(host)
        host.startService()
        assert [await service.when_finished() for service in services] == [(0, "finished")] * 2
        assert notes.kept == list(range(1, 51))
        await host.stopService()

    async def test_one_is_stopped_while_another_goes_on_and_then_runs_again(self):
        first, second, host = Notes(), Notes(), MultiService()
        (watch_port,) = free_ports(1)
        (stopped,) = self.make(first, total=-1, conf={"txstorm.watch.port": watch_port})
        (other,) = self.make(second, total=-1)
        for service in stopped, other:
            service.setServiceParent(host)
        host.startService()
        await first.flowing
        stopping = stopped.disownServiceParent()
        with pytest.raises(RuntimeError, match="still draining"):
            stopped.startService()
        await stopping
        assert (first.kept, first.cleanups) == (first.sent, 1)
        assert await stopped.when_finished() == (0, "stopped")
        assert (other.running, second.cleanups) == (True, 0)

        first.flowing = Deferred()
        stopped.setServiceParent(host)  # It listens on both of its ports again.
        await first.flowing
        await host.stopService()
        assert (first.kept, first.cleanups, second.cleanups) == (first.sent, 2, 1)
        until(lambda: "sampler" not in [thread.name for thread in threading.enumerate()])

    async def test_a_failure_is_its_outcome(self):
        (service,) = self.make(Notes(poison=3))
        service.startService()
        outcome = await service.when_finished()
        assert (outcome.status, service.running) == (1, False)
        assert "ValueError" in outcome.text

    async def outcomes_beside_another(self, notes):
        """Both services have the same components' names. The host's own hook must still hear."""
        heard = []
        self.patch(threading, "excepthook", heard.append)
        (other,), (service,) = self.make(Notes(), total=-1), self.make(notes)
        other.startService()
        service.startService()
        outcome = await service.when_finished()
        await other.stopService()
        assert (len(heard), threading.excepthook) == (1, heard.append)
        return outcome, await other.when_finished()

    async def test_a_components_thread_that_raises_fails_its_worker_alone(self):
        outcomes = await self.outcomes_beside_another(Notes(in_thread=lambda bolt: bolt.save))
        assert outcomes == ((1, "failed: thread 'saver' raised KeyError"), (0, "stopped"))

    async def test_a_thread_that_could_be_anyones_puts_each_worker_in_doubt(self):
        first, other = await self.outcomes_beside_another(Notes(in_thread=lambda _: {}.popitem))
        assert first == (3, "finished, but thread 'saver' raised KeyError: results may hold gaps")
        assert other.status == 3

    async def test_a_port_in_use_is_its_outcome(self):
        (service,) = self.make(Notes(), conf={"txstorm.watch.port": 0})
        with socket.create_server(("127.0.0.1", self.ports[0])):
            service.startService()
            outcome = await service.when_finished()
        assert outcome.status == 1
        assert "cannot listen" in outcome.text

    async def test_it_can_be_stopped_before_and_as_it_starts(self):
        (service,) = self.make(Notes(), total=-1)
        abandoned, waiting = service.when_finished(), service.when_finished()
        abandoned.cancel()
        self.failureResultOf(abandoned, CancelledError)
        await service.stopService()
        service.startService()
        service.startService()
        await service.stopService()
        assert await waiting == (0, "stopped")

    def test_mistakes_are_raised_as_it_is_made(self):
        with pytest.raises(ConfigError, match="did you mean"):
            self.make(Notes(), conf={"txstorm.hang.sec": 1})
        with pytest.raises(AssignmentError, match="cannot read"):
            WorkerService(Job, self.folder / "none.yaml", 1)
        with pytest.raises(ConfigError, match="port is '1': pass a whole number"):
            WorkerService(Job, self.folder / "none.yaml", "1")
        with pytest.raises(TopologyError, match="write a dict"):
            WorkerService(Job, self.folder / "none.yaml", 1, conf=["input=x"])
        with pytest.raises(TopologyError, match="pass a subclass"):
            WorkerService("job.py", self.folder / "none.yaml", 1)


ALONE = "{version: 1, workers: {'127.0.0.1:%d': [[1, 1], [2, 2], [3, 3]]}}"
HOST = """
import asyncio, gc, logging, pdb, threading
from twisted.internet import asyncioreactor
asyncioreactor.install()
from twisted.internet import task

def process_state(reactor):
    return (
        sys.stdout, sys.stderr, list(sys.path), sys.getswitchinterval(), dict(os.environ),
        gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(),
        sys.platform == "linux" and os.sched_getscheduler(0),
        [signal.getsignal(number) for number in signal.Signals],
        pdb.set_trace, list(logging.root.handlers), logging.root.level, reactor.seconds,
    )

class One(Spout):
    outputs = ["n"]
    def next_tuple(self):
        self.emit([1])
        self.finish()

class Look(Bolt):
    async def process(self, tup):
        from twisted.internet import reactor
        states.append(process_state(reactor))

class Job(Topology):
    one = One.spec()
    look = Look.spec(inputs=one)

def hooks():
    return threading.excepthook, asyncio.get_event_loop().get_exception_handler()

async def main(reactor):
    await task.deferLater(reactor, 0)
    before = hooks()
    states.append(process_state(reactor))
    from txstorm.service import WorkerService
    service = WorkerService(Job, "assignment.yaml", int(sys.argv[1]))
    service.startService()
    outcome = await service.when_finished()
    await task.deferLater(reactor, 0.01)
    states.append(process_state(reactor))
    assert states == [states[0]] * 3, states
    assert hooks() == before
    print(outcome.text, reactor.running)

states = []
task.react(main)
"""


def test_the_host_is_left_as_it_was(shell):
    (port,) = free_ports(1)
    shell.write("assignment.yaml", ALONE % port)
    host = shell.run(sys.executable, shell.topology(HOST), port)
    assert (host.status, host.out) == (0, "finished True\n"), host.err


STRAY_TASK = HOST.replace(
    "        states.append(process_state(reactor))\n",
    """        states.append(process_state(reactor))
        asyncio.create_task(self.save())
        await asyncio.Event().wait()

    async def save(self):
        raise KeyError("unsaved")
""",
)


@pytest.mark.large
def test_a_components_asyncio_task_that_raises_fails_its_worker(shell):
    (port,) = free_ports(1)
    shell.write("assignment.yaml", ALONE % port)
    host = shell.run(sys.executable, shell.topology(STRAY_TASK), port)
    assert host.out == "failed: an asyncio task or callback raised KeyError True\n", host.err
    assert "unsaved" in host.err  # From the loop's default handler.


@pytest.fixture
def guide(shell):
    """The guide's blocks in a language, with free ports, and its files in place."""
    shutil.copy(WORDCOUNT, shell.folder)
    shell.write("README.md", "b a b")
    shell.ports = free_ports(2)
    return lambda language: [
        with_ports(block, shell.ports) for block in blocks("docs/guide/embedding.md", language)
    ]


@pytest.mark.large
def test_the_guides_tac_file(shell, guide):
    shell.write("host.tac", guide("python")[0])
    host = shell.start("sh", "-ec", guide("sh")[0])
    host.expect("the worker finished")
    host.expect("the host is alive", host.out.count("the host is alive") + 1)
    assert "b 2" in host.out
    host.popen.terminate()
    assert host.wait().status == -signal.SIGTERM


@pytest.mark.large
def test_the_guides_program(shell, guide):
    shell.assign("wordcount.py", shell.ports)
    host = shell.run(sys.executable, shell.write("host.py", guide("python")[1]))
    assert (host.status, host.out) == (0, "b 2\na 1\n[0, 0]\n")


@pytest.mark.large
def test_it_is_a_peer_of_storm_worker_with_authentication(shell, guide):
    _, second = shell.ports
    shell.assign("wordcount.py", shell.ports)
    conf = {
        "input": "README.md",
        "storm.messaging.netty.authentication": True,
        "storm.zookeeper.topology.auth.payload": "secret",
    }
    program = guide("python")[1].replace('{"input": "README.md"}', repr(conf))
    host = shell.start(sys.executable, shell.write("host.py", program.replace(f" {second})", ")")))
    options = [f"--option={key}={value}" for key, value in conf.items()]
    assert shell.worker("wordcount.py", second, *options).wait().status == 0
    assert host.wait().out.endswith("[0]\n")
