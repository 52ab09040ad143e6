"""What checkpoints cost: in throughput, in the sources' pause, for each key, and in a recovery."""

import json
import socket
import statistics
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from corpus import WrongResult

JOBS = Path(__file__).absolute().parent / "contenders/checkpointed.py"
NEVER = {"txstorm.checkpoint.interval.secs": 10**6}


def figure(job: str, workers: int, conf: dict[str, object]) -> float:
    """What the job prints, once its counts are checked."""
    return _run(job, workers, conf, lambda: None)


def pause_ms(job: str, workers: int, seconds: float) -> float:
    """The median, by the first worker's status."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    pauses = {}

    def look() -> None:
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/status", timeout=1) as reply:
            last = json.load(reply)["checkpoints"]["last"]
            if last["number"]:
                pauses[last["number"]] = last["pause"] * 1000

    _run(job, workers, {"seconds": seconds, "txstorm.watch.port": port}, look)
    return statistics.median(pauses.values())


def _run(job: str, workers: int, conf: dict[str, object], look) -> float:
    command = [sys.executable, "-P", "-m", "txstorm", "run", f"{JOBS}:{job}", f"-w{workers}"]
    command += [f"-o{key}={value}" for key, value in conf.items()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder, **pipes) as run:
        while True:
            try:
                out, err = run.communicate(timeout=0.4)
                break
            except subprocess.TimeoutExpired:
                look()
    printed = dict(line.split() for line in out.splitlines())
    if run.returncode or printed["given"] != printed["counted"]:
        raise WrongResult(out + err)
    return float(printed["figure"])
