"""Starts every contender's two ends, warms them up, and then times them in turn."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from select import select
from statistics import mean
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from link import Pythons, Rates, storm
from link.work import write_ring

# A shared machine's speed changes from second to second, so a round is several short turns.
TURNS, SECONDS = 4, 0.3
PATIENCE = 60
# In short bursts, so that the JIT has also seen a burst end.
WARM_UP, JVM_WARM_UP = [0.3], [0.5] * 10


class Link:
    def __init__(self, name: str, command: Sequence[str], work: Sequence[str], stack: ExitStack):
        self._name = name
        self._stack = stack
        self._receiver = self._start(*command, "receive", *work)
        self._sender = self._start(*command, "send", *work, str(self._hear(self._receiver)))

    def rate(self, seconds: float) -> float:
        """The clock runs from the order to send until the receiver has checked the last."""
        started = time.monotonic()
        self._sender.stdin.write(b"%f\n" % seconds)
        received = self._hear(self._receiver)
        elapsed = time.monotonic() - started
        if received != (sent := self._hear(self._sender)):
            sys.exit(f"{self._name} delivered {received} of {sent} messages")
        return received / elapsed

    def _start(self, *command: str) -> Popen[bytes]:
        end = self._stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0))
        self._stack.callback(end.kill)
        return end

    def _hear(self, end: Popen[bytes]) -> int:
        if not (select([end.stdout], [], [], PATIENCE)[0] and (line := end.stdout.readline())):
            sys.exit(f"an end of {self._name} has stopped")
        return int(line)


def peers(row: str, folder: Path) -> dict[str, list[str]]:
    python = [sys.executable, "-m"]
    if row == "large":
        return {"bare socket": [*python, "link.socket_ends"]}
    commands = {"Storm": storm.build(folder)}
    if row == "small":
        commands["pyzmq"] = [*python, "link.zmq_ends", "single"]
        commands["pyzmq batched"] = [*python, "link.zmq_ends", "batched"]
    return commands


def run(row: str, rounds: int, pythons: Pythons) -> Rates:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        write_ring(row, folder / "ring")
        ours = {name: [python, "-m", "link.txstorm_ends"] for name, python in pythons.items()}
        links = {}
        for name, command in (ours | peers(row, folder)).items():
            links[name] = Link(name, command, [row, str(folder / "ring")], stack)
            for seconds in JVM_WARM_UP if name == "Storm" else WARM_UP:
                links[name].rate(seconds)
        rates: Rates = {name: [] for name in links}
        for _ in range(rounds):
            turns = [[link.rate(SECONDS) for link in links.values()] for _ in range(TURNS)]
            for samples, results in zip(rates.values(), zip(*turns, strict=True), strict=True):
                samples.append(mean(results))
        return rates


if __name__ == "__main__":
    row, rounds, pythons = sys.argv[1:]
    print(json.dumps(run(row, int(rounds), json.loads(pythons))))
