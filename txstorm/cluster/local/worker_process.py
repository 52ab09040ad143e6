"""One `twistd storm-worker` process, as its launcher sees it."""

import select
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from twisted.internet.defer import Deferred
from twisted.internet.error import ProcessExitedAlready
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from txstorm.cluster.local.report_pipe import WorkerReport

REPORT_DESCRIPTOR = 3
CHILD_DESCRIPTORS = {0: 0, 1: "r", 2: "r", REPORT_DESCRIPTOR: "r"}
MAX_LINE = 2**26  # A longer line is passed on in pieces.
_READS_IN_A_PIPE = 8
PIPE_LINGER = 1.0  # How long a pipe may stay open and silent after the exit, held by a grandchild.


class WorkerProcess(ProcessProtocol):
    """Passes output on in whole lines, so that two workers' lines never mix.

    The output of a worker that `is_alone` is passed on at once, so that pdb's prompts show.
    """

    def __init__(
        self, clock: IReactorTime, on_output: Callable[[int, bytes], object], is_alone: bool = False
    ) -> None:
        self.report = WorkerReport()
        self.ended: Deferred[str] = Deferred()
        """Fires with how it ended, once all its output has been passed on."""
        self.fatal_signal: int | None = None
        self._clock = clock
        self._on_output = on_output
        self._is_alone = is_alone
        self._unfinished = {1: bytearray(), 2: bytearray(), REPORT_DESCRIPTOR: bytearray()}
        self._linger: IDelayedCall | None = None

    def signal(self, number: int) -> None:
        assert self.transport is not None
        with suppress(ProcessExitedAlready):
            self.transport.signalProcess(number)

    def childDataReceived(self, childFD: int, data: bytes) -> None:
        if self._is_alone and childFD != REPORT_DESCRIPTOR:
            if childFD == 2 and not data.endswith(b"\n"):
                self._catch_up_with_prints()
            self._on_output(childFD, data)
            return
        unfinished = self._unfinished[childFD]
        lines, newline, rest = data.rpartition(b"\n")
        if newline or len(unfinished) > MAX_LINE:
            self._pass_on(childFD, bytes(unfinished) + lines + newline)
            unfinished.clear()
        unfinished += rest

    def _catch_up_with_prints(self) -> None:
        """Read standard output first, so that a prompt follows what was printed before it."""
        transport: Any = self.transport
        if (pipe := transport.pipes.get(1)) and pipe.connected:
            for _ in range(_READS_IN_A_PIPE):
                pipe.doRead()

    def _pass_on(self, descriptor: int, lines: bytes) -> None:
        if descriptor == REPORT_DESCRIPTOR:
            self.report = msgspec.json.decode(lines.splitlines()[-1], type=WorkerReport)
        else:
            self._on_output(descriptor, lines)

    def processExited(self, reason: Failure) -> None:
        self._linger = self._clock.callLater(PIPE_LINGER, self._close_idle_pipes)

    def _close_idle_pipes(self) -> None:
        transport: Any = self.transport
        pipes = [pipe for pipe in transport.pipes.values() if pipe.connected]
        if select.select(pipes, [], [], 0)[0]:  # We were too busy to read it all.
            self._linger = self._clock.callLater(PIPE_LINGER, self._close_idle_pipes)
        else:
            for pipe in pipes:
                pipe.loseConnection()

    def processEnded(self, reason: Failure) -> None:
        if self._linger is not None and self._linger.active():
            self._linger.cancel()
        for descriptor in 1, 2:
            if rest := bytes(self._unfinished[descriptor]):
                self._on_output(descriptor, rest)
        exit: Any = reason.value
        self.fatal_signal = exit.signal
        if exit.signal:
            how = f"was killed by signal {exit.signal} ({signal.strsignal(exit.signal)})"
        else:
            how = f"exited with status {exit.exitCode}"
        self.ended.callback(how)
