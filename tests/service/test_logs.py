"""A worker's log file, its JSON form, and SIGUSR1."""

import json
import os
import signal
from datetime import datetime

import pytest

from support.pages import blocks
from support.processes import free_ports, is_running, until
from txstorm.cluster.log_file import LogFile
from txstorm.errors import ConfigError
from txstorm.service.log_setup import WorkerLog

TWISTD = {"nodaemon": True, "logfile": None, "logger": None, "syslog": False}
JOB = """
class Talk(Spout):
    n = 0
    def next_tuple(self):
        self.n += 1
        self.logger.info("entry %d.", self.n)
        print("printed", self.n)
        time.sleep(0.005)

class Job(Topology):
    talk = Talk.spec()
"""


@pytest.fixture
def start(shell):
    def start_worker(job, *twistd_options, options=()):
        (port,) = free_ports(1)
        workers = f"{{'127.0.0.1:{port}': [[1, 1], [2, 2]]}}"
        shell.write("assignment.yaml", f"{{version: 1, workers: {workers}}}")
        options = "-t", shell.topology(job), "-a", "assignment.yaml", "-p", port, *options
        return shell.start("twistd", *twistd_options, "storm-worker", *options)

    return start_worker


def test_a_log_file_follows_its_path(tmp_path):
    path, moved = tmp_path / "log", tmp_path / "log.1"
    log = LogFile(path)
    path.chmod(0o600)
    log.write("one\n")
    path.rename(moved)
    log.write("two\n")
    assert (moved.read_text(), path.read_text()) == ("one\n", "two\n")
    assert path.stat().st_mode & 0o777 == 0o600

    os.truncate(path, 0)  # logrotate's `copytruncate`.
    log.write("three \udcff\n")
    assert path.read_text() == "three \\udcff\n"

    path.rename(moved)
    path.touch()  # Its `create`.
    log.write("four\n")
    assert path.read_text() == "four\n"


def test_a_log_that_nothing_else_rotates_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("txstorm.cluster.log_file.MAX_LOG_BYTES", 6)
    logs = LogFile(tmp_path / "log"), LogFile(tmp_path / "log")  # Two daemons in one folder.
    for number in range(10, 41):
        logs[number % 2].write(f"{number}\n")
    kept = [path.read_text().split() for path in sorted(tmp_path.iterdir())]
    assert kept == [["40"], *([str(first), str(first + 1)] for first in range(38, 20, -2))]


def test_a_link_to_a_log_is_not_renamed(tmp_path, monkeypatch):
    monkeypatch.setattr("txstorm.cluster.log_file.MAX_LOG_BYTES", 1)
    (tmp_path / "link").symlink_to("target")
    log = LogFile(tmp_path / "link")
    log.write("one\n")
    log.write("two\n")
    assert (tmp_path / "target").read_text() == "one\ntwo\n"


def test_a_log_file_that_cannot_be_made_again_keeps_the_old_one(tmp_path):
    (tmp_path / "logs").mkdir()
    log = LogFile(tmp_path / "logs" / "log")
    (tmp_path / "logs").rename(tmp_path / "gone")
    log.write("kept\n")
    assert (tmp_path / "gone" / "log").read_text() == "kept\n"


@pytest.mark.parametrize(
    ("twistd", "log_format", "complaint"),
    [
        (TWISTD | {"syslog": True}, "json", "without --logger or --syslog"),
        (TWISTD | {"logger": print}, "json", "without --logger or --syslog"),
        (TWISTD | {"nodaemon": False, "logfile": "-"}, "json", "a daemon cannot log"),
        (TWISTD | {"logfile": "no/such/log"}, "text", "cannot open the log file no/such/log"),
    ],
)
def test_a_log_that_cannot_be_had_is_refused(twistd, log_format, complaint):
    with pytest.raises(ConfigError, match=complaint):
        WorkerLog(twistd, log_format)


@pytest.mark.large
@pytest.mark.parametrize("flags", [["-n"], []], ids=["foreground", "daemon"])
def test_no_entry_is_lost_as_the_log_is_moved(shell, start, flags):
    log, moved, pidfile = (shell.folder / name for name in ("log", "log.1", "twistd.pid"))
    worker = start(JOB, *flags, "--logfile=log")
    until(lambda: log.exists() and "entry 3." in log.read_text())
    pid = int(pidfile.read_text())
    try:
        log.rename(moved)
        os.kill(pid, signal.SIGUSR1)
        until(lambda: log.exists() and log.read_text().count("entry") >= 3)
    finally:
        os.kill(pid, signal.SIGTERM)
    until(lambda: not is_running(pid))
    text = moved.read_text() + log.read_text()
    numbers = [int(line.split()[-1][:-1]) for line in text.splitlines() if " entry " in line]
    assert numbers == list(range(1, len(numbers) + 1))
    assert "printed 3\n" in (worker.out if flags else text)


def test_sigusr1_stops_nothing(start):
    worker = start(JOB, "-n")
    worker.expect("entry 1.")
    worker.popen.send_signal(signal.SIGUSR1)
    worker.expect("entry", worker.out.count("entry") + 5)
    worker.popen.terminate()
    assert worker.wait().status == -signal.SIGTERM


def test_every_line_of_a_json_log_is_an_entry(start):
    job = """
    class Talk(Spout):
        def next_tuple(self):
            self.logger.warning('{braces}\\n"quoted" \\udcff')
            print("printed", "in pieces")
            print("complained", file=sys.stderr)
            raise KeyError("lost")

    class Job(Topology):
        talk = Talk.spec()
    """
    worker = start(job, "-n", options=["--log-format=json"]).wait()
    assert (worker.status, worker.err) == (1, "")
    entries = list(map(json.loads, worker.out.splitlines()))
    (example,) = map(json.loads, blocks("docs/guide/systemd.md", "json"))
    for entry in entries:
        assert (list(entry), entry["topology"]) == (list(example), "job")
        assert datetime.fromisoformat(entry["time"]).tzinfo
    found = [(entry["level"], entry["logger"], entry["message"]) for entry in entries]
    assert ("warn", "topology.talk.2", '{braces}\n"quoted" \udcff') in found
    assert ("info", "stdout", "printed in pieces") in found
    assert ("error", "stderr", "complained") in found
    assert any('raise KeyError("lost")' in message for _, _, message in found)
