"""`twistd storm-worker` by hand, with no launcher."""

import signal
import socket
import struct

import pytest

from support.processes import ROOT, WORDCOUNT, free_ports, until

ENDLESS = """
class Numbers(Spout):
    outputs = ["n"]
    n = 0
    def next_tuple(self):
        self.n += 1
        self.emit([self.n])
        time.sleep(0.001)

class Show(Bolt):
    def process(self, tup):
        print("got", tup.values.n)

class Job(Topology):
    config = {"topology.acker.executors": 0}
    numbers = Numbers.spec()
    show = Show.spec(inputs=numbers)
"""


def numbers(worker):
    return [int(line[4:]) for line in worker.out.splitlines() if line.startswith("got ")]


def test_workers_end_a_finite_topology_by_themselves(shell):
    ports = free_ports(2)
    shell.write("in.txt", "b a b\n")
    shell.assign(WORDCOUNT, ports)
    workers = [shell.worker(WORDCOUNT, port, "-o", "input=in.txt") for port in ports]
    assert [worker.wait().status for worker in workers] == [0, 0]
    assert "\nb 2\na 1\n" in workers[0].out + workers[1].out


def test_a_task_moves_to_another_port_without_losing_a_tuple(shell):
    first, second, third = free_ports(3)
    job = shell.topology(ENDLESS)
    shell.assign(job, [first, second])
    spout, old = shell.worker(job, first), shell.worker(job, second)
    old.expect("got 50\n")
    old.popen.terminate()
    assert old.wait().status == -signal.SIGTERM

    moved = (shell.folder / "assignment.yaml").read_text().replace(str(second), str(third))
    moved = moved.replace("version: 1", "version: 2")
    shell.write("assignment.yaml", moved[: moved.index(str(third)) - 13])
    spout.expect("Keeping version 1 of the assignment")
    shell.write("assignment.yaml", moved)
    new = shell.worker(job, third)
    new.expect("got ", 50)
    for worker in spout, new:
        worker.popen.terminate()
    assert [worker.wait().status for worker in (spout, new)] == [-signal.SIGTERM] * 2
    got = numbers(old) + numbers(new)
    assert got == list(range(1, len(got) + 1))
    assert f"emitted {len(got):,}, " in spout.out.rpartition("numbers")[2]


def test_task_minus_one_from_the_network_stops_nothing(shell):
    (port,) = free_ports(1)
    job = shell.topology(ENDLESS)
    shell.assign(job, [port])
    worker = shell.worker(job, port)
    worker.expect("got 1\n")
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(struct.pack(">hih", -1, 0, -201))
        worker.expect("for task -1")
    worker.expect("got ", len(numbers(worker)) + 20)
    assert worker.popen.poll() is None


@pytest.mark.parametrize("flags", [["-n"], []], ids=["foreground", "daemon"])
def test_a_port_in_use_is_fatal(shell, flags):
    job = shell.topology(ENDLESS)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        shell.assign(job, [port])
        worker = shell.run(
            "twistd", *flags, "storm-worker", "-t", job, "-a", "assignment.yaml", "-p", port
        )
    assert worker.status == 1
    assert f"cannot listen on 127.0.0.1:{port}" in worker.out + worker.err
    until(lambda: not (shell.folder / "twistd.pid").exists())  # A daemon outlasts its parent.


@pytest.mark.parametrize(
    ("change", "options", "complaint"),
    [
        ({}, ["-o", "topology.transfer.buffer.size=big"], "topology.transfer.buffer.size is 'big'"),
        ({}, ["--port", "1"], "choose one of the assignment's workers"),
        ({"job.py": "import nothing_here"}, [], "No module named 'nothing_here'"),
        ({"job.py": "def broken(:"}, [], "SyntaxError"),
        ({"assignment.yaml": "version: 1"}, [], "missing required field `workers`"),
    ],
)
def test_a_bad_start_is_fatal_and_says_why(shell, change, options, complaint):
    (port,) = free_ports(1)
    shell.topology(ENDLESS)
    shell.write(
        "assignment.yaml", f"{{version: 1, workers: {{'127.0.0.1:{port}': [[1, 1], [2, 2]]}}}}"
    )
    for name, text in change.items():
        shell.write(name, text)
    worker = shell.worker("job.py", port, *options).wait()
    assert worker.status == 1
    assert complaint in worker.err


def test_a_components_exception_sets_the_exit_status(shell):
    (port,) = free_ports(1)
    shell.assign(WORDCOUNT, [port])
    worker = shell.worker(WORDCOUNT, port, "-o", "input=missing.txt").wait()
    assert worker.status == 1
    assert "No such file or directory: 'missing.txt'" in worker.out


def test_the_plugin_leaves_the_choice_of_reactor_open(shell):
    (port,) = free_ports(1)
    shell.write("in.txt", "word")
    shell.assign(WORDCOUNT, [port])
    options = ["-t", WORDCOUNT, "-a", "assignment.yaml", "-p", port, "-o", "input=in.txt"]
    worker = shell.run("twistd", "-n", "--pidfile=", "--reactor=asyncio", "storm-worker", *options)
    assert (worker.status, "\nword 1\n" in worker.out) == (0, True)


def test_no_file_of_ours_shadows_twisted():
    assert list((ROOT / "twisted").rglob("__init__.py")) == []
