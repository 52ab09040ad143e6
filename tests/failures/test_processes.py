"""Worker processes that are killed, or whose tasks move."""

import os
import re
import signal

import pytest

from support.processes import children_of, free_ports, until

pytestmark = pytest.mark.large

# Each spout is endless, and feeds one bolt. The tasks are: the acker 1, a 2, b 3, y 4, z 5.
TWO_LINES = """
class Numbers(ReliableSpout):
    outputs = ["n"]
    max_fails = 1000
    n = 0
    def next_tuple(self):
        self.n += 1
        self.emit([self.n], tup_id=self.n)

class Show(Bolt):
    def process(self, tup):
        print("got", self.component_name, tup.values.n, flush=True)
        time.sleep(0.001)
        if os.path.exists(f"hold-{os.getpid()}"):
            print("holding a tuple")
            time.sleep(999)

class Job(Topology):
    config = {
        "topology.acker.executors": 1,
        "topology.max.spout.pending": 20,  # Few enough for a slow machine to ack in time.
        "topology.message.timeout.secs": 1,
    }
    a = Numbers.spec()
    b = Numbers.spec()
    y = Show.spec(inputs=a)
    z = Show.spec(inputs=b)
"""


def assign(shell, version, hands):
    workers = {
        f"127.0.0.1:{port}": [[task, task] for task in tasks] for port, tasks in hands.items()
    }
    shell.write("assignment.yaml", str({"version": version, "workers": workers}))


def got(bolt, *workers):
    return {int(n) for each in workers for n in re.findall(rf"got {bolt} (\d+)\n", each.out)}


def flows(bolt, worker):
    enough = len(got(bolt, worker)) + 200
    until(lambda: len(got(bolt, worker)) >= enough, lambda: worker.out[-2000:] + worker.err)


def has_no_gap(bolt, *workers):
    """Wait until every number up to the highest so far has been processed."""
    every = set(range(1, max(got(bolt, *workers))))
    until(lambda: every <= got(bolt, *workers), lambda: every - got(bolt, *workers))


def test_f01_one_of_three_workers_is_killed_under_load(shell):
    job, ports = shell.topology(TWO_LINES), free_ports(3)
    assign(shell, 1, dict(zip(ports, [[1, 2, 3], [4], [5]], strict=True)))
    spouts, survivor, victim = (shell.worker(job, port) for port in ports)
    flows("z", victim)
    shell.write(f"hold-{victim.popen.pid}", "")
    victim.expect("holding a tuple")
    victim.popen.kill()
    victim.wait()
    flows("y", survivor)

    successor = shell.worker(job, ports[2])
    flows("z", successor)
    has_no_gap("z", victim, successor)
    spouts.expect("Dropped ")
    assert [each.popen.poll() for each in (spouts, survivor)] == [None, None]


def test_f24_a_worker_whose_tasks_move_exits_and_the_others_keep_running(shell):
    job, (first, second, old, new) = shell.topology(TWO_LINES), free_ports(4)
    assign(shell, 1, {first: [1, 2, 3], second: [4], old: [5]})
    spouts, keeper, stale = (shell.worker(job, port) for port in (first, second, old))
    flows("z", stale)
    assign(shell, 2, {first: [1, 2, 3], second: [4], new: [5]})
    successor = shell.worker(job, new)
    assert stale.wait().status == 1
    assert "version 2 of the assignment moves its tasks" in stale.out

    flows("z", successor)
    flows("y", keeper)
    has_no_gap("z", stale, successor)
    assert [each.popen.poll() for each in (spouts, keeper)] == [None, None]


# Three workers get one executor each. The spout keeps its acks in a file, as a queue would.
DURABLE = """
class Numbers(Spout):
    outputs = ["n"]
    def initialize(self, conf, context):
        print("pid spout", os.getpid())
        self.acks = open("acked", "a+", buffering=1)
        self.acks.seek(0)
        self.left = set(range(conf["count"])) - set(map(int, self.acks))
        self.due = sorted(self.left, reverse=True)
    def next_tuple(self):
        if self.due:
            n = self.due.pop()
            self.emit([n], tup_id=n)
        elif not self.left:
            self.finish()
    def ack(self, n):
        self.acks.write(f"{n}\\n")
        self.left.remove(n)
    def fail(self, n):
        self.due.append(n)

class Step(Bolt):
    def initialize(self, conf, context):
        print("pid bolt", os.getpid())
        self.seen = open("seen", "a", buffering=1)
    def process(self, tup):
        if tup.values.n == 1000 and not os.path.exists("killed"):
            print("in flight")
            while not os.path.exists("killed"):
                time.sleep(0.01)
        self.seen.write(f"{tup.values.n}\\n")

class Job(Topology):
    config = {"topology.acker.executors": 1, "topology.message.timeout.secs": 1}
    numbers = Numbers.spec()
    step = Step.spec(inputs=numbers)
"""


@pytest.mark.parametrize(
    "victim",
    ["bolt", *(pytest.param(each, marks=pytest.mark.large) for each in ("acker", "spout"))],
)
def test_f01_under_restart_every_tuple_is_processed_whichever_worker_is_killed(shell, victim):
    job = shell.topology(DURABLE)
    run = shell.start("txstorm", "run", job, "-w3", "--restart", "-o", "count=5000")
    run.expect("in flight")
    run.expect("pid spout")
    pids = {name: int(pid) for name, pid in re.findall(r"pid (\w+) (\d+)", run.out)}
    (pids["acker"],) = children_of(run.popen.pid) - set(pids.values())
    os.kill(pids[victim], signal.SIGKILL)
    shell.write("killed", "")

    assert run.wait().status == 3, run.err
    assert run.err.count("restarting a worker") == 1
    assert set(map(int, (shell.folder / "seen").read_text().split())) == set(range(5000))
