"""sd_notify, and the guide to systemd, with the test in the part of the service manager."""

import configparser
import os
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from twisted.internet.task import Clock

from support.pages import blocks, with_ports
from support.processes import BIN, PATIENCE, free_ports, reserve_port, until
from support.rig import bolt, source, topology
from txstorm.service.process.systemd import Notifier

PAGE = "docs/guide/systemd.md"


@pytest.fixture
def listen(tmp_path, monkeypatch):
    """Makes a manager's socket. Its path is relative, since a full one may be too long."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def make(name):
            manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            manager.bind(name.replace("@", "\0"))
            manager.settimeout(PATIENCE)
            return manager

        yield make


def heard(manager):
    lines = []
    manager.setblocking(False)
    with suppress(BlockingIOError):
        while True:
            lines += manager.recv(4096).decode().split("\n")
    return lines


@pytest.fixture
def notify(rig, monkeypatch):
    def start(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        numbers = source([1], finish=False).spec()
        sink = bolt(lambda self, tup: None).spec(inputs=numbers)
        rig.start(topology(numbers=numbers, sink=sink))
        notifier = Notifier(clock := Clock())
        notifier.follow(SimpleNamespace(worker=rig.workers[0]))
        return notifier, clock

    return start


@pytest.mark.parametrize(
    "name",
    [
        "notify",
        *[pytest.param(f"@txstorm-{os.getpid()}", id="abstract")] * (sys.platform == "linux"),
    ],
)
def test_the_manager_hears_of_each_change_once(listen, notify, name):
    manager = listen(name)
    notifier, clock = notify(NOTIFY_SOCKET=name)
    assert "NOTIFY_SOCKET" not in os.environ
    clock.pump([1] * 5)
    assert heard(manager) == ["STATUS=running", "READY=1"]
    notifier.stopping()
    clock.pump([1] * 5)
    assert heard(manager) == ["STOPPING=1", "EXTEND_TIMEOUT_USEC=15000000"]


@pytest.mark.parametrize(
    ("pid", "pings"), [(os.getpid(), 5), (os.getppid(), 0)], ids=["us", "other"]
)
def test_the_watchdog_is_pinged_if_it_watches_this_process(listen, notify, pid, pings):
    manager = listen("notify")
    _, clock = notify(NOTIFY_SOCKET="notify", WATCHDOG_USEC="4000000", WATCHDOG_PID=str(pid))
    clock.pump([0.25] * 16)
    assert heard(manager).count("WATCHDOG=1") == pings


def test_what_could_not_be_sent_is_sent_later(listen, notify):
    _, clock = notify(NOTIFY_SOCKET="notify")
    manager = listen("notify")
    clock.advance(1)
    assert "READY=1" in heard(manager)


# The spout keeps its position, and the bolt holds what it was sent, until `cleanup`.
JOB = """
from pathlib import Path

class Numbers(ReliableSpout):
    outputs = ["n"]
    def initialize(self, conf, context):
        self.n = int(Path("position").read_text())
    def next_tuple(self):
        self.n += 1
        self.emit([self.n], tup_id=self.n)
        time.sleep(0.001)
    def cleanup(self):
        Path("position").write_text(str(self.n))

class Store(Bolt):
    def initialize(self, conf, context):
        self.held = []
    def process(self, tup):
        self.held.append(tup.values.n)
        if len(self.held) == 20:
            self.logger.info("flowing")
    def cleanup(self):
        with open(f"stored-{self.task_id}", "a") as file:
            print(*self.held, file=file)

class Job(Topology):
    numbers = Numbers.spec()
    store = Store.spec(inputs=numbers, par=2)
"""
# Hands its command to the test, and returns once that is carried out.
SYSTEMCTL = """#!/bin/sh
echo "$@" > asked.new && mv asked.new asked
while [ -e asked ]; do sleep 0.05; done
"""


class Manager:
    """Starts and stops the guide's unit, as systemd does one of `Type=notify`."""

    def __init__(self, shell, listen, offset):
        unit = configparser.ConfigParser(interpolation=None)
        unit.read_string(blocks(PAGE, "ini")[0].replace("\\\n", ""))
        assert unit["Service"]["Type"] == "notify"
        command = unit["Service"]["ExecStart"].replace("/srv/job/.venv/bin", str(BIN))
        self._command = command.replace("=1000", f"={offset}")
        self._shell, self._listen = shell, listen
        self.units = {}

    def start(self, port):
        notify = self._listen(name := f"notify-{len(self._shell.processes)}")
        command = self._command.replace("%i", str(port)).split()
        self.units[port] = self._shell.start("env", f"NOTIFY_SOCKET={name}", *command), notify
        while b"READY=1" not in notify.recv(4096):
            pass

    def stop(self, port):
        worker, notify = self.units[port]
        worker.popen.terminate()
        while b"STOPPING=1" not in notify.recv(4096):
            pass
        assert worker.wait().status == -signal.SIGTERM


def ports_and_offset():
    """Two workers' ports, and an offset at which both have a free port too."""
    while True:
        first, second, watched = sorted(free_ports(3))
        with suppress(OSError, OverflowError):
            reserve_port(first + watched - second)
            return [first, second], watched - second


@pytest.mark.large
def test_the_guides_rolling_restart_loses_and_repeats_nothing(shell, listen):
    ports, offset = ports_and_offset()
    shell.assign(shell.topology(JOB), ports)
    shell.write("position", "0")
    manager = Manager(shell, listen, offset)
    for port in ports:
        manager.start(port)  # The first is ready though its peer is not there.
    manager.units[ports[0]][0].expect("flowing")

    (shell.folder / shell.write("systemctl", SYSTEMCTL)).chmod(0o755)
    loop = with_ports(blocks(PAGE, "sh")[0].replace("+ 1000", f"+ {offset}"), ports)
    loop = loop.replace("systemctl", "./systemctl")
    rolling, asked = shell.start("env", "no_proxy=*", "sh", "-ec", loop), shell.folder / "asked"
    for port in ports:
        until(asked.exists, lambda: rolling.err)
        assert asked.read_text() == f"restart txstorm@{port}\n"
        manager.stop(port)
        manager.start(port)
        asked.unlink()
    assert (rolling.wait().status, rolling.out) == (0, "ok\nok\n")

    manager.units[ports[1]][0].expect("flowing")
    for port in ports:
        manager.stop(port)
    stored = [int(n) for file in shell.folder.glob("stored-*") for n in file.read_text().split()]
    assert sorted(stored) == list(range(1, int((shell.folder / "position").read_text()) + 1))
