"""Runs a topology on worker processes of this machine, and judges how it went."""

import os
import signal
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from twisted.internet.defer import Deferred, gatherResults

from txstorm.cluster.outcome import FAILURE, Outcome, failed_for_good, judge_finished
from txstorm.cluster.process import CHILD_DESCRIPTORS, WorkerProcess
from txstorm.transport.deadline import Deadline
from txstorm.wire.control import Phase
from txstorm.worker.assignment import Address
from txstorm.worker.stats import Stats

KILL_GRACE = 2.0  # After the workers' own deadline.
# A worker that dies this often in this many seconds would die for ever.
MAX_DEATHS = 5
DEATH_WINDOW = 60.0


class Launcher:
    def __init__(
        self,
        reactor: Any,
        commands: Mapping[Address, Sequence[str]],
        drain_timeout: float,
        restart: bool,
        on_output: Callable[[int, bytes], object],
    ) -> None:
        self._reactor = reactor
        self._commands = commands
        self._drain_timeout = drain_timeout
        self._restart = restart
        self._on_output = on_output
        self._processes: dict[Address, WorkerProcess] = {}
        self._stats_of_the_dead = Stats()
        self._restarts = 0
        self._early_end: Outcome | None = None

    def stats(self) -> Stats:
        living = [process.report.stats for process in self._processes.values()]
        return Stats.total([self._stats_of_the_dead, *living])

    def is_debugging(self) -> bool:
        return any(process.report.debugging for process in self._processes.values())

    async def run(self) -> Outcome:
        """Return once every worker has ended."""
        await gatherResults([Deferred.fromCoroutine(self._keep(at)) for at in self._commands])
        return self._early_end or judge_finished(self.stats(), self._restarts)

    def stop(self, outcome: Outcome) -> None:
        """Have the workers drain. The first reason given stands, unless a failure follows it."""
        if self._early_end is None:
            self._signal_all(signal.SIGTERM)
            self._reactor.callLater(self._drain_timeout + KILL_GRACE, self.kill)
        if self._early_end is None or outcome.status == FAILURE != self._early_end.status:
            self._early_end = outcome

    def kill(self) -> None:
        self._signal_all(signal.SIGKILL)

    def _signal_all(self, number: int) -> None:
        for process in self._processes.values():
            process.signal(number)

    async def _keep(self, address: Address) -> None:
        deaths: deque[float] = deque(maxlen=MAX_DEATHS)
        while True:
            process = self._spawn(address)
            how = await process.ended
            report = process.report
            if report.final and not report.failure:
                if report.phase is Phase.FINISHED:
                    # A slow reader of our output may hold us up while the others' reports wait.
                    Deadline(self._reactor, self._drain_timeout, self._stop_stragglers)
                    return
                how = "was told to stop"
            if self._early_end is not None and not report.failure:
                return
            cause = report.failure or f"the worker at {address} {how}"
            deaths.append(self._reactor.seconds())
            if len(deaths) == MAX_DEATHS and deaths[-1] - deaths[0] < DEATH_WINDOW:
                cause += f", its {MAX_DEATHS}th death within {DEATH_WINDOW:g} s"
            elif self._may_restart():
                self._on_output(2, f"txstorm: restarting a worker: {cause}\n".encode())
                self._restarts += 1
                self._stats_of_the_dead = Stats.total([self._stats_of_the_dead, report.stats])
                continue
            self.stop(Outcome(FAILURE, f"failed: {cause}"))
            return

    def _spawn(self, address: Address) -> WorkerProcess:
        is_alone = len(self._commands) == 1
        process = WorkerProcess(self._reactor, self._on_output, self._check_for_losses, is_alone)
        self._processes[address] = process
        command = self._commands[address]
        self._reactor.spawnProcess(
            process, command[0], command, env=os.environ, childFDs=CHILD_DESCRIPTORS
        )
        return process

    def _may_restart(self) -> bool:
        """Not if there is no topology left for it to rejoin."""
        finished = any(other.report.phase is Phase.FINISHED for other in self._processes.values())
        return self._restart and not (finished or self._early_end)

    def _stop_stragglers(self) -> None:
        """A worker that restarted just as the others finished would wait for them for ever."""
        for address, process in self._processes.items():
            if process.report.phase is not Phase.FINISHED:
                self.stop(Outcome(FAILURE, f"failed: the worker at {address} did not finish"))

    def _check_for_losses(self) -> None:
        if self._early_end is None and (lost := self.stats().overall.lost):
            self.stop(failed_for_good(lost))
