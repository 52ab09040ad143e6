"""The process in which cases run, one after another, for as long as they leave it clean."""

import os
import signal
import traceback
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any, NoReturn

from twisted.internet.defer import Deferred
from twisted.logger import LogEvent, LogLevel, formatEvent, globalLogBeginner

from txstorm.cluster.monotonic import use_monotonic_clock
from txstorm.errors import ConfigError
from txstorm.testing.conformance.bench import Bench
from txstorm.testing.conformance.cases import CASES, FIRST_CASE
from txstorm.testing.conformance.resources import Resources
from txstorm.testing.conformance.rules import CannotRun, NotApplicable, Rule, Verdict, Violation
from txstorm.transport.loading import find_plugin, prepare_context

_TICK_SECONDS = 0.05
# The reactor also stands still when the machine is busy, so that gets longer than a wait does.
_MIN_BLOCKED_SECONDS = 2.0


class Child:
    """Watches each case for waits that never end and calls that never return."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._logged = ""
        """The first error that the present case logged."""

    async def serve(self, reactor: Any, transport: str, conf: Mapping[str, Any]) -> None:
        readers = len(reactor.getReaders())
        while True:
            name, self._patience = self._pipe.recv()
            self._blocked_after = max(self._patience, _MIN_BLOCKED_SECONDS)
            self._case, self._logged = CASES[name], ""
            self._bench = Bench(reactor, transport, conf)
            verdict = await self._run_case()
            await self._bench.turn()
            if Resources.now(reactor).timers or len(reactor.getReaders()) > readers:
                self._leave(verdict)
            self._pipe.send((verdict, True))

    async def _run_case(self) -> Verdict:
        signal.signal(signal.SIGALRM, self._blocked)
        self._tick(-1, 0)
        verdict = Verdict("ok")
        try:
            try:
                await self._case.run(self._bench)
            except NotApplicable as reason:
                verdict = Verdict("skip", str(reason))
            except CannotRun as cause:
                verdict = Verdict.not_run(str(cause))
            await self._bench.term()
        except Violation as violation:
            self._fail(str(violation), violation.rule)
        except ConfigError as error:
            if self._case is CASES[FIRST_CASE]:  # Its settings are the user's own.
                self._leave(Verdict.not_run(str(error)))
            self._fail(str(error), Rule.PREPARE, stack=traceback.format_exc())
        except BaseException as error:
            stack = traceback.extract_tb(error.__traceback__)
            seen = f"it raised {type(error).__name__}: {error}{_innermost(stack)}"
            in_prepare = any(frame.name == prepare_context.__name__ for frame in stack)
            self._fail(seen, Rule.PREPARE if in_prepare else None, stack=traceback.format_exc())
        self._ticker.cancel()
        signal.alarm(0)
        return verdict

    def _tick(self, progress: int, idle_ticks: int) -> None:
        """Patience is counted in ticks, which come more slowly on a busy machine."""
        signal.setitimer(signal.ITIMER_REAL, self._blocked_after)
        bench = self._bench
        idle_ticks = idle_ticks + 1 if bench.progress == progress else 0
        if bench.waits and idle_ticks * _TICK_SECONDS >= self._patience:
            # A sender that is stuck explains what its receiver lacks.
            what, rule = max(bench.waits, key=lambda wait: wait[1] is Rule.WRITABLE)
            self._fail(f"waited {self._patience:g} s in vain for {what}", rule)
        self._ticker = bench.reactor.callLater(
            _TICK_SECONDS, self._tick, bench.progress, idle_ticks
        )

    def _blocked(self, number: int, frame: FrameType | None) -> None:
        stack = traceback.extract_stack(frame)
        seen = f"it held up the reactor for {self._blocked_after:g} s{_innermost(stack)}"
        self._fail(seen, Rule.NO_BLOCKING, stack="".join(stack.format()))

    def _fail(self, seen: str, rule: Rule | None, stack: str = "") -> NoReturn:
        if self._logged:
            seen += f" (it logged: {self._logged})"
        self._leave(Verdict.failure(seen, rule or self._case.rule, stack))

    def _leave(self, verdict: Verdict) -> NoReturn:
        try:
            self._pipe.send((verdict, False))
        finally:
            os._exit(0)

    def observe(self, event: LogEvent) -> None:
        if not self._logged and event["log_level"] >= LogLevel.error:
            failure = event.get("log_failure")
            self._logged = repr(failure.value) if failure else formatEvent(event)


def _innermost(stack: traceback.StackSummary) -> str:
    return f", at {stack[-1].filename}:{stack[-1].lineno}"


def main(pipe: Connection) -> None:
    from twisted.internet import reactor

    use_monotonic_clock()
    running: Any = reactor
    child = Child(pipe)
    observer: Any = child.observe
    globalLogBeginner.beginLoggingTo([observer], redirectStandardIO=False)
    transport, conf = pipe.recv()
    with suppress(Exception):  # The first case will meet it again, and report it.
        find_plugin(transport)  # Inside a case, a slow import would pass for a call that blocks.

    def serve() -> None:
        serving = Deferred.fromCoroutine(child.serve(running, transport, conf))
        serving.addErrback(lambda _: os._exit(1))  # The parent has gone.

    running.callLater(0, serve)
    running.run()
