"""Checkpoints in real processes, started in each way but on a Storm cluster."""

import json
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from twisted.application.service import MultiService
from twisted.internet import reactor
from twisted.internet.task import deferLater
from twisted.trial.unittest import TestCase

from support.checkpoints import counted, counting, rows_of, words
from support.durable import JOB, Words
from support.processes import PATIENCE, children_of, free_ports, until
from support.s3 import SECRET, s3_conf
from support.watching import get
from txstorm.cluster.local.assignment_file import format_assignment
from txstorm.service import WorkerService
from txstorm.state.stores import FolderStore
from txstorm.topology.layout import Layout
from txstorm.worker import Address, Assignment

large = pytest.mark.large


@pytest.fixture
def job(shell):
    shell.write("job.py", JOB)
    return Words(shell.folder, lambda: "".join(one.out + one.err for one in shell.processes))


def end(process, number=signal.SIGTERM):
    process.popen.send_signal(number)
    return process.wait()


@large
def test_twistd_keeps_state_through_a_kill_a_rolling_restart_and_a_new_assignment(shell, job):
    ports = free_ports(3)
    shell.assign("job.py", ports[:2])
    options = "-o", "task.refresh.poll.secs=0.2"
    workers = {port: shell.worker("job.py", port, *options) for port in ports[:2]}
    job.add().await_exact()
    for number in signal.SIGKILL, signal.SIGTERM:
        for port in ports[:2]:
            job.add(3000)
            stopped = end(workers[port], number)
            assert number == signal.SIGKILL or "the next start resumes from" in stopped.out
            workers[port] = shell.worker("job.py", port, *options)
            job.add().await_exact()

    # The leader's tasks go to a new worker, while the other's stay where they are.
    path = shell.folder / "assignment.yaml"
    moved = path.read_text().replace(str(ports[0]), str(ports[2]))
    job.add(3000)
    path.write_text(moved.replace("version: 1", "version: 2"))
    workers[ports[2]] = shell.worker("job.py", ports[2], *options)
    job.add().await_exact()
    assert "moves its tasks" in workers[ports[0]].wait().out
    assert workers[ports[1]].popen.poll() is None


@large
def test_twistd_runs_a_finished_topology_again_only_once_it_is_discarded(shell, job):
    shell.assign("job.py", ports := free_ports(1))
    job.add()

    def run():
        worker = shell.worker("job.py", *ports, "-o", "follow=false").wait()
        assert worker.status == 0, worker.out
        job.await_exact()
        return worker.out

    run()
    assert "has finished already" in run()
    assert shell.run("txstorm", "checkpoints", "job.py", "--discard").status == 0
    job.add()
    assert "has finished already" not in run()


@large
def test_a_worker_that_waits_for_its_peer_is_up_and_healthy(shell, job, monkeypatch):
    *ports, watch = free_ports(3)
    shell.assign("job.py", ports)
    monkeypatch.chdir(shell.folder)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(PATIENCE)
        shell.worker("job.py", ports[0], "-o", f"txstorm.watch.port={watch}")
        until(lambda: b"READY=1" in manager.recv(4096))
    address = f"127.0.0.1:{watch}"
    assert (get(address, "/health"), get(address, "/ready")[0]) == ((200, "ok\n"), 503)
    monkeypatch.delenv("NOTIFY_SOCKET")
    peer = shell.worker("job.py", ports[1])
    until(lambda: get(address, "/ready")[0] == 200)
    end(peer)
    until(lambda: "it is starting" in get(address, "/ready")[1])
    assert get(address, "/health") == (200, "ok\n")


@large
def test_a_second_run_in_the_folder_is_refused_and_the_first_goes_on(shell, job):
    first = shell.start("txstorm", "run", "job.py")
    job.add().await_exact()
    for command in ("run", "--fresh"), ("checkpoints", "--discard"):
        second = shell.run("txstorm", *command, "job.py")
        assert (second.status, "another run is using .txstorm/job" in second.err) == (1, True)
    job.add().await_exact()
    dump = shell.run("txstorm", "checkpoints", "job.py", "--dump", "--component=count").out
    assert {row["key"]: row["value"] for row in map(json.loads, dump.splitlines())} == job.totals
    assert end(first).status == 128 + signal.SIGTERM


@large
def test_a_killed_run_goes_on_from_s3(shell, job, s3_port):
    shell.write("s3.yaml", yaml.safe_dump(conf := s3_conf(s3_port)))
    run = shell.start("txstorm", "run", "job.py", "--workers=2", "--config=s3.yaml")
    job.add().await_exact()
    job.add(20_000)
    for pid in run.popen.pid, *children_of(run.popen.pid):
        os.kill(pid, signal.SIGKILL)
    job.add()
    again = shell.run("txstorm", "run", "job.py", "-w3", "--config=s3.yaml", "-o", "follow=false")
    assert (again.status, f"in {conf['txstorm.state.dir']}" in again.err) == (0, True), again.err
    job.await_exact()
    listing = shell.run("txstorm", "checkpoints", conf["txstorm.state.dir"], "--config=s3.yaml")
    assert "  finished\n" in listing.out
    assert not (shell.folder / ".txstorm").exists()
    assert not any(SECRET in each.out + each.err for each in shell.processes)


@large
def test_a_run_whose_s3_is_out_of_reach_says_so(shell, job):
    conf = s3_conf(*free_ports(1)) | {"txstorm.state.s3.timeout.secs": 0.2}
    shell.write("s3.yaml", yaml.safe_dump(conf))
    run = shell.run("txstorm", "run", "job.py", "--config=s3.yaml")
    assert (run.status, run.err.count("\n") < 8) == (1, True), run.err
    assert "failed: cannot list checkpoints in s3://checkpoints/" in run.err


@large
def test_a_run_with_no_credentials_starts_no_worker(shell, job):
    run = shell.run("txstorm", "run", "job.py", "-o", "txstorm.state.dir=s3://bucket/job")
    assert (run.status, run.err.count("\n")) == (1, 1)
    assert run.err.startswith("txstorm: there are no credentials for s3://bucket/job: set ")


@large
def test_a_notebook_may_start_afresh(shell, job):
    """A notebook has no file, as `python -c` has none, so the class names the folder."""
    calls = (
        "import txstorm\n"
        "for fresh in False, False, True:\n"
        "    print(txstorm.run(Job, conf={'follow': False}, fresh=fresh).status)"
    )
    job.add()
    script = shell.run(sys.executable, "-c", JOB + calls)
    assert script.out == "0\n1\n0\n", script.err
    assert os.listdir(shell.folder / ".txstorm") == ["Job"]
    job.await_exact()


class Embedded(TestCase):
    """trial fails a test that leaves a timer or a port."""

    async def test_services_stop_resume_and_leave_nothing_behind(self):
        folder = Path(self.enterContext(TemporaryDirectory()))
        data, batches, limit, ports = words(2, 20), {}, [10], free_ports(2)
        topology = counting(data, batches, allowed=lambda _: limit[0])
        layout, host = Layout(topology, {}), MultiService()
        assignment = Assignment.deal(layout, [Address("127.0.0.1", port) for port in ports])
        (folder / "assignment.yaml").write_text(format_assignment(assignment, layout))
        conf = {"txstorm.state.dir": str(folder), "txstorm.checkpoint.interval.secs": 0.02}
        for port in ports:
            WorkerService(topology, folder / "assignment.yaml", port, conf=conf).setServiceParent(
                host
            )
        threads = set(threading.enumerate())

        def assert_nothing_is_left():
            for thread in set(threading.enumerate()) - threads:
                thread.join(5)  # One may be on its last line.
                assert not thread.is_alive(), thread
            (store := FolderStore(str(folder))).lock()
            store.unlock()

        host.startService()
        while len(rows_of(batches)) < 20:
            await deferLater(reactor, 0.01)
        await host.stopService()
        assert_nothing_is_left()
        limit[0] = 20
        host.startService()
        assert [await service.when_finished() for service in host] == [(0, "finished")] * 2
        assert rows_of(batches) == counted(data)
        assert_nothing_is_left()
