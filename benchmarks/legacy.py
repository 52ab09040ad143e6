"""CPU time for each tuple of a trivial bolt: native, adapted from streamparse, and on a pipe."""

import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pystorm

TUPLES = 100_000
ROUNDS = 3

JOB = f"""
import time
from LIBRARY import Bolt, Spout, Topology

class Words(Spout):
    outputs = ["word"]
    def next_tuple(self):
        self.emit(["word"])

class Relay(Bolt):
    outputs = ["word"]
    done = 0
    def process(self, tup):
        self.emit([tup.values.word])
        self.done += 1
        if self.done == 1:
            self.began = time.thread_time()
        elif self.done == {TUPLES} + 1:
            print((time.thread_time() - self.began) / {TUPLES})

class Job(Topology):
    words = Words.spec()
    relay = Relay.spec(inputs=[words])
"""


def time_worker(library: str) -> float:
    """The bolt's thread, from its queue to its emit and ack."""
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.py")
        job.write_text(JOB.replace("LIBRARY", library))
        command = [sys.executable, "-m", "txstorm", "run", job]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            seconds = float(run.stdout.readline())
            run.terminate()
    return seconds


class Relay(pystorm.Bolt):
    def process(self, tup):
        self.emit([tup.values[0]])


def time_pipe() -> float:
    """pystorm's side alone, with all its input waiting and its output thrown away."""
    message = {"id": "1", "comp": "words", "stream": "default", "task": 1, "tuple": ["word"]}
    waiting = io.BytesIO(f"{json.dumps(message)}\nend\n".encode() * TUPLES)
    with open("/dev/null", "wb") as nowhere:
        bolt = Relay(waiting, nowhere)
        began = time.thread_time()
        for _ in range(TUPLES):
            bolt._run()
        return (time.thread_time() - began) / TUPLES


if __name__ == "__main__":
    rounds = [
        (time_worker("txstorm"), time_worker("streamparse"), time_pipe()) for _ in range(ROUNDS)
    ]
    for name, times in zip(("native", "adapted", "pipe"), zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(times) * 1e6:.1f} µs")
