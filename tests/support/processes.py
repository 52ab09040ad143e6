"""Runs the installed commands as a user would, from a folder outside the checkout."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORDCOUNT = ROOT / "examples" / "wordcount.py"
BIN = Path(sys.executable).parent
PRELUDE = "import os, signal, sys, time\nfrom txstorm import *\n"
PATIENCE = 120  # Seconds. It only ends a hang, so it is far more than a busy machine needs.

reservations = ExitStack()
"""The ports that the present test holds."""

# Commands inherit an ignored signal, and `nohup` or a script's `&` may have started the tests.
for number in signal.SIGINT, signal.SIGHUP:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


class Process:
    def __init__(self, folder, command, **options):
        number = len(list(folder.glob("*.out")))
        self._paths = [folder / f"{number}.{kind}" for kind in ("out", "err")]
        with open(self._paths[0], "wb") as out, open(self._paths[1], "wb") as err:
            options = {"stdout": out, "stderr": err, "stdin": subprocess.DEVNULL} | options
            path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "TMPDIR": str(folder)}
            self.popen = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=os.environ | path | {"TERM": "xterm"},
                start_new_session=True,
                **options,
            )

    @property
    def out(self):
        return self._paths[0].read_text(encoding="utf-8")

    @property
    def err(self):
        return self._paths[1].read_text(encoding="utf-8")

    def wait(self, timeout=PATIENCE):
        self.status = self.popen.wait(timeout)
        return self

    def expect(self, text, times=1):
        until(lambda: (self.out + self.err).count(text) >= times, lambda: self.out + self.err)


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return name

    def topology(self, source):
        return self.write("job.py", PRELUDE + textwrap.dedent(source))

    def start(self, *command, **options):
        self.processes.append(Process(self.folder, command, **options))
        return self.processes[-1]

    def run(self, *command, **options):
        return self.start(*command, **options).wait()

    def worker(self, topology, port, *options):
        command = ["twistd", "-n", "--pidfile=", "storm-worker", "--topology", topology]
        return self.start(*command, "--assignment", "assignment.yaml", "--port", port, *options)

    def assign(self, topology, ports, *options):
        addresses = [f"127.0.0.1:{port}" for port in ports]
        done = self.run("txstorm", "assign", topology, *addresses, *options)
        assert done.status == 0, done.err
        self.write("assignment.yaml", done.out)

    def close(self):
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()


def until(condition, explain=str, patience=PATIENCE, interval=0.02):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(interval)


def reserve_port(port=0):
    """Until the test ends, the kernel gives it to nobody who asks for any port.

    It refuses connections, except while a server that asked for it by number listens there.
    """
    holder = reservations.enter_context(socket.socket())
    holder.bind(("127.0.0.1", port))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Only now, or two could hold it.
    _, port = holder.getsockname()
    if sys.platform != "linux":  # Elsewhere it would keep that server out too.
        holder.close()
    return port


def free_ports(count):
    return [reserve_port() for _ in range(count)]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def children_of(pid):
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid="]).splitlines()
    return {int(child) for child, parent in map(bytes.split, listing) if int(parent) == pid}


def parse_counts(output):
    return {word: int(count) for word, count in map(str.split, output.splitlines())}
