"""Watching real processes, with the commands that a user would."""

import json
import os
import pty
import re
import select
import signal
import socket
import termios
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.processes import ROOT, free_ports, reserve_port, until
from support.watching import get, page_of, view_when

pytestmark = pytest.mark.large

JOB = """
    class Numbers(Spout):
        outputs = ["n"]

        def next_tuple(self):
            self.emit([1], tup_id=1)
            if os.path.exists("finish"):
                self.finish()

    def block_the_reactor():
        while os.path.exists("block"):
            time.sleep(0.01)

    class Slow(Bolt):
        concurrency = 1

        async def process(self, tup):
            from twisted.internet import reactor, task

            block_the_reactor()
            await task.deferLater(reactor, 0.02)

    class Job(Topology):
        config = {"topology.max.spout.pending": 10, "token": "hunter2"}
        numbers = Numbers.spec()
        slow = Slow.spec(inputs=numbers)
"""


class Terminal:
    def __init__(self, shell, *command):
        self.master, self.slave = pty.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.process = shell.start(*command, stdin=self.slave, stdout=self.slave)
        self.shown = b""  # A read may end inside a character.

    def expect(self, text):
        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                self.shown += os.read(self.master, 65536)
            return text.encode() in self.shown

        until(has_come, lambda: self.shown.decode(errors="replace") + self.process.err)

    def expect_a_tidy_end(self):
        self.expect("\x1b[?1049l")
        assert self.process.wait().status == 0
        self.expect("")  # Reads what was printed after that.
        assert termios.tcgetattr(self.slave) == self.modes
        os.close(self.master)
        os.close(self.slave)


def test_top_finds_a_plain_run_and_follows_it_to_its_end(shell):
    run = shell.start("txstorm", "run", shell.topology(JOB), "-w2", "-o", "txstorm.hang.secs=4")
    until(lambda: len([*shell.folder.glob("txstorm-*/[01]")]) == 2, lambda: run.err)
    staying, quitting = Terminal(shell, "txstorm", "top"), Terminal(shell, "txstorm", "top", "job")
    wrong = shell.start("txstorm", "top", "other")
    quitting.expect("job: ")
    os.write(quitting.master, b"q")
    quitting.expect_a_tidy_end()
    staying.expect("'numbers' is throttled by 'slow'")
    assert wrong.wait().status == 1
    assert f"txstorm top {run.popen.pid}  # job" in wrong.err

    shell.write("block", "")
    staying.expect("in block_the_reactor")
    (shell.folder / "block").rename(shell.folder / "finish")
    staying.expect_a_tidy_end()
    assert (run.wait().status, staying.process.err) == (0, "")
    left_on_screen = staying.shown.decode().partition("\x1b[?1049l")[2]
    assert left_on_screen.startswith("job: The run has ended: finished")
    executed = re.search(r"^slow +([\d,]+)", run.err, re.MULTILINE)[1]
    assert re.search(rf"^slow +{executed} ", left_on_screen, re.MULTILINE)


SHORT_JOB = """
    class Numbers(Spout):
        outputs = ["n"]

        def next_tuple(self):
            for n in range(5):
                self.emit([n])
            self.finish()

    class Check(Bolt):
        def process(self, tup):
            pass

        def end_of_input(self):
            if os.path.exists("fail"):
                raise OSError("disk full")

    class Job(Topology):
        numbers = Numbers.spec()
        check = Check.spec(inputs=numbers)
"""


def test_top_has_the_outcome_and_totals_of_runs_that_have_ended(shell):
    job = shell.topology(SHORT_JOB)
    first = shell.run("txstorm", "run", job, "-w2")
    shell.write("fail", "")
    assert shell.run("txstorm", "run", job, "-w2").status == 1

    last = shell.run("txstorm", "top")
    assert last.status == 0
    assert last.out.startswith("job: The run has ended: failed: 'check' (task")
    assert "with status 1." in last.out
    assert "  OSError: disk full\n" in last.out

    view = json.loads(shell.run("txstorm", "top", first.popen.pid, "--json").out)
    assert (view["ending"]["status"], view["findings"]) == (0, [])
    numbers, check = (part["totals"] for part in view["components"])
    assert (numbers["emitted"], check["executed"], check["acked"]) == (5, 5, 5)

    page = page_of(shell.start("txstorm", "top", first.popen.pid, "--ui"))
    assert json.loads(get(page, "/view")[1]) == view


def test_top_scrolls_by_key_and_keeps_its_figures_if_the_run_is_killed(shell):
    run = shell.start("txstorm", "run", shell.topology(JOB))
    until(lambda: [*shell.folder.glob("txstorm-*/0")], lambda: run.err)
    top = Terminal(shell, "txstorm", "top")
    top.expect("is the bottleneck")
    os.write(top.master, b"\x1b[C" * 3)
    top.expect("Arrows scroll")
    top.expect("reads")
    run.popen.kill()
    run.wait()
    top.expect_a_tidy_end()
    left_on_screen = top.shown.decode().partition("\x1b[?1049l")[2]
    assert "it left no outcome" in left_on_screen
    assert "counted up to its last answer" in left_on_screen


def test_the_page_of_a_run_sees_a_worker_die_and_come_back(shell):
    options = "--workers=2", "--ui", "--restart", "-o", "txstorm.watch.port=0"
    run = shell.start("txstorm", "run", shell.topology(JOB), *options)
    page = page_of(run)
    assert "<title>txstorm</title>" in get(page, "/")[1]
    view_when(page, lambda view: view["headline"] == "'slow' is the bottleneck")
    view = view_when(page, lambda view: all(worker["pid"] for worker in view["workers"]))
    ports = dict(re.findall("worker (.*) has its metrics at http://(.*)/metrics", run.err))
    for worker, port in ports.items():
        assert json.loads(get(port, "/status")[1])["address"] == worker

    survivor, victim = sorted(view["workers"], key=lambda worker: "numbers" in worker["components"])
    os.kill(victim["pid"], signal.SIGKILL)

    def now(view, worker):
        return next(each for each in view["workers"] if each["address"] == worker["address"])

    view_when(page, lambda view: now(view, victim)["restarts"])
    assert get(ports[victim["address"]], "/health") == (200, "ok\n")
    view_when(page, lambda view: any(link["last_failure"] for link in now(view, survivor)["links"]))


def test_a_worker_by_hand_serves_metrics_and_leads_top_to_its_dead_peer(shell):
    job = shell.topology(JOB)
    (first, second), offset = ports_an_offset_apart()
    shell.assign(job, [first, second])
    option = f"--option=txstorm.watch.port.offset={offset}"
    workers = [shell.worker(job, port, option) for port in (first, second)]
    for worker in workers:
        worker.expect("Metrics are at")
    address = f"127.0.0.1:{first + offset}"
    until(lambda: get(address, "/ready")[0] == 200)

    metrics = get(address, "/metrics")[1]
    manual = (ROOT / "docs/reference/monitoring.md").read_text(encoding="utf-8")
    served = set(re.findall(r"^# TYPE (?!python_|process_)(\w+)", metrics, re.MULTILINE))
    assert served == set(re.findall(r"^\| `(txstorm_\w+)`", manual, re.MULTILINE))
    until(lambda: values_of("txstorm_link_up", get(address, "/metrics")[1]) == [1])
    assert "hunter2" not in metrics + get(address, "/status")[1]

    workers[1].popen.kill()
    until(lambda: get(address, "/ready") == (503, f"its link to 127.0.0.1:{second} is down\n"))
    once = shell.run("txstorm", "top", f":{first + offset}")
    assert (once.status, "\x1b" in once.out) == (0, False)
    assert once.out.startswith(f"job: Worker 127.0.0.1:{second} is down\n")
    assert f"127.0.0.1:{first} -> 127.0.0.1:{second} is down; it last failed" in once.out


def values_of(name, metrics):
    families = text_string_to_metric_families(metrics)
    return [each.value for family in families for each in family.samples if each.name == name]


def ports_an_offset_apart():
    """Two free ports, and an offset that gives two more."""
    while True:
        ports = sorted(free_ports(3))
        offset = ports[2] - ports[0]
        with suppress(OSError, OverflowError):
            reserve_port(ports[1] + offset)
            return ports[:2], offset


def test_a_port_in_use_ends_the_worker(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        option = f"txstorm.watch.port={taken.getsockname()[1]}"
        run = shell.run("txstorm", "run", shell.topology(JOB), "-o", option)
    assert (run.status, "cannot serve HTTP on" in run.err) == (1, True)


def test_with_nothing_to_watch(shell):
    top = shell.run("txstorm", "top")
    assert (top.status, "found no `txstorm run`" in top.err) == (1, True)
