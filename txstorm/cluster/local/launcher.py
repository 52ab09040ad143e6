"""Runs a topology on worker processes of this machine, and judges how it went."""

import errno
import os
import signal
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.task import deferLater

from txstorm.cluster.local.report_pipe import WorkerReport
from txstorm.cluster.local.worker_process import CHILD_DESCRIPTORS, WorkerProcess
from txstorm.cluster.outcome import FAILURE, Outcome, describe_resumption, judge_finished
from txstorm.cluster.stop_signals import STOP_SIGNALS, drain_signal, stop_signals_blocked
from txstorm.config import KEYS
from txstorm.transport.deadline import Deadline
from txstorm.wording import count
from txstorm.worker import Address, Phase, Stats

KILL_GRACE = 2.0  # After the workers' own deadline.
# A worker that dies this often in this many seconds is not restarted again. With checkpoints,
# neither is one that dies this often, however slowly, while the run gets no further.
MAX_DEATHS = 5
DEATH_PERIOD = 60.0


def explain_start_failure(error: OSError) -> str:
    # `posix_spawn` says EBADF when a descriptor that it should move is over the limit.
    is_at_limit = error.errno in (errno.EMFILE, errno.EBADF)
    advice = f"{os.strerror(errno.EMFILE)}: raise `ulimit -n`, or use fewer --workers"
    return f"cannot run the workers: {advice if is_at_limit else error}"


class Launcher:
    def __init__(
        self,
        reactor: Any,
        commands: Mapping[Address, Sequence[str]],
        drain_timeout: float,
        restart: bool,
        on_output: Callable[[int, bytes], object],
        is_checkpointed: bool = False,
        has_ordinary_spouts: bool = False,
    ) -> None:
        self._reactor = reactor
        self._commands = commands
        self._drain_timeout = drain_timeout
        self._restart = restart
        self._is_checkpointed = is_checkpointed
        self._has_ordinary_spouts = has_ordinary_spouts
        self._on_output = on_output
        self._processes: dict[Address, WorkerProcess] = {}
        self._stats_of_the_dead = Stats()
        self._restarts = 0
        self._early_end: Outcome | None = None
        self._drain_signal = drain_signal()
        self._is_overdue = False
        self._killed: list[Address] = []

    def stats(self) -> Stats:
        living = [process.report.stats for process in self._processes.values()]
        return Stats.total([self._stats_of_the_dead, *living])

    def is_debugging(self) -> bool:
        return any(process.report.debugging for process in self._processes.values())

    async def run(self) -> Outcome:
        """Return once every worker has ended."""
        await gatherResults([Deferred.fromCoroutine(self._supervise(at)) for at in self._commands])
        # Once a manifest says that the run has finished, only a failed `cleanup` can undo that.
        is_clean = not any(process.report.failure for process in self._processes.values())
        if self._early_end is None or (self._is_checkpointed and self._has_finished() and is_clean):
            return judge_finished(self.stats(), self._restarts)
        status, text = self._early_end
        if lost := self.stats().overall.lost:
            text += f"; {count(lost, 'tuple')} failed for good"
        if status != FAILURE:
            text += describe_resumption(self.stats())
        if self._killed:
            text += f"; {self._describe_kills()}"
        return Outcome(FAILURE if self._killed and self._is_overdue else status, text)

    def stop(self, outcome: Outcome) -> None:
        """Have the workers drain. The first reason given stands, unless a failure follows it."""
        if self._early_end is None:
            self._signal_all(self._drain_signal)
            self._reactor.callLater(self._drain_timeout + KILL_GRACE, self._kill_overdue)
        if self._early_end is None or outcome.status == FAILURE != self._early_end.status:
            self._early_end = outcome

    def kill(self) -> None:
        self._signal_all(signal.SIGKILL)

    def _kill_overdue(self) -> None:
        self._is_overdue = True
        self.kill()

    def _describe_kills(self) -> str:
        first, *others = self._killed
        who = f"{len(self._killed)} workers were" if others else f"the worker at {first} was"
        why = f" for not stopping within {KEYS['drain_timeout']}" if self._is_overdue else ""
        return f"{who} killed{why}, so cleanup may not have run, and output may be lost"

    def _signal_all(self, number: int) -> None:
        for process in self._processes.values():
            process.signal(number)

    async def _supervise(self, address: Address) -> None:
        deaths: deque[float] = deque(maxlen=MAX_DEATHS)
        checkpoint = 0
        while self._early_end is None:
            try:
                process = self._spawn(address)
            except OSError as error:
                self.stop(Outcome(FAILURE, f"failed: {explain_start_failure(error)}"))
                return
            how = await process.ended
            report = process.report
            was_signalled = process.fatal_signal in STOP_SIGNALS
            has_crashed = process.fatal_signal is not None and not was_signalled
            if report.final and not report.failure and not has_crashed:
                if report.phase is Phase.FINISHED:
                    # A slow reader of our output may hold us up while the others' reports wait.
                    Deadline(self._reactor, self._drain_timeout, self._stop_stragglers)
                    return
                how = "was told to stop"
            if was_signalled:  # If the whole process group got the signal, let our handler run.
                await deferLater(self._reactor, 0)
            if self._early_end is not None and not report.failure:
                if process.fatal_signal == signal.SIGKILL:
                    self._killed.append(address)
                    return
                has_not_begun = was_signalled and report.phase is Phase.STARTING
                if has_not_begun or (report.final and not has_crashed):
                    return
            cause = report.failure or f"the worker at {address} {how}"
            if (last := self.stats().checkpoint) is not None:
                if deaths and last.shows_progress(
                    checkpoint, deaths[-1], self._has_ordinary_spouts
                ):
                    deaths.clear()
                checkpoint = last.number
            deaths.append(self._reactor.seconds())
            if len(deaths) == MAX_DEATHS and self._is_checkpointed:
                cause += f", its {MAX_DEATHS}th death in a row"
            elif len(deaths) == MAX_DEATHS and deaths[-1] - deaths[0] < DEATH_PERIOD:
                cause += f", its {MAX_DEATHS}th death within {DEATH_PERIOD:g} s"
            elif self._may_restart(report):
                self._on_output(2, f"txstorm: restarting a worker: {cause}\n".encode())
                self._restarts += 1
                if not self._is_checkpointed:  # Otherwise its work is done again.
                    self._stats_of_the_dead = Stats.total([self._stats_of_the_dead, report.stats])
                continue
            self.stop(Outcome(FAILURE, f"failed: {cause}"))
            return

    def _spawn(self, address: Address) -> WorkerProcess:
        is_alone = len(self._commands) == 1
        process = WorkerProcess(self._reactor, self._on_output, is_alone)
        command = self._commands[address]
        with stop_signals_blocked():
            self._reactor.spawnProcess(
                process, command[0], command, env=os.environ, childFDs=CHILD_DESCRIPTORS
            )
        self._processes[address] = process
        return process

    def _may_restart(self, report: WorkerReport) -> bool:
        """A worker is not restarted once the run is ending, or another worker has finished.

        With checkpoints a restart is safe. But a worker that has failed has had its attempts.
        """
        is_safe = self._is_checkpointed and (report.needs_restart or not report.failure)
        return (self._restart or is_safe) and not (self._has_finished() or self._early_end)

    def _has_finished(self) -> bool:
        return any(process.report.phase is Phase.FINISHED for process in self._processes.values())

    def _stop_stragglers(self) -> None:
        """A worker that restarted just as the others finished would wait for them for ever."""
        for address, process in self._processes.items():
            if process.report.phase is not Phase.FINISHED:
                self.stop(Outcome(FAILURE, f"failed: the worker at {address} did not finish"))
