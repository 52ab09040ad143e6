"""Runs cases in another process, so that no hang, crash or leak outlasts the case that met it.

`TransportConformance` offers them as tests for pytest or unittest.
"""

import subprocess
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any, ClassVar
from unittest import TestCase

from txstorm.testing.conformance.cases import CASES, FIRST_CASE
from txstorm.testing.conformance.rules import Verdict

PATIENCE_SECONDS = 10.0

# The last resort, for a hang that the child cannot report or work that never ends.
_CASE_LIMIT_IN_PATIENCES = 12
_START_SECONDS = 30.0
_CHILD = """
import sys
from multiprocessing.connection import Connection
pipe = Connection(int(sys.argv[1]))
sys.path[:] = pipe.recv()
from txstorm.testing.conformance.child import main
main(pipe)
"""


class Kit:
    """`patience` is the seconds without progress after which a case fails."""

    def __init__(
        self, transport: str, conf: Mapping[str, Any], patience: float = PATIENCE_SECONDS
    ) -> None:
        self._transport = transport
        self._conf = dict(conf)
        self._patience = patience
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._verdicts: dict[str, Verdict] = {}

    def verdict(self, name: str) -> Verdict:
        """Run a case, unless the transport cannot even carry one message."""
        if name != FIRST_CASE and (obstacle := self.obstacle()):
            return Verdict.not_run(obstacle)
        if name not in self._verdicts:
            self._verdicts[name] = self.run(name)
        return self._verdicts[name]

    def obstacle(self) -> str:
        """Why no case can run, if none can."""
        first = self.verdict(FIRST_CASE)
        return f"{FIRST_CASE} failed: {first.reason}" if first.status == "FAIL" else first.reason

    def run(self, name: str) -> Verdict:
        patience = self._patience
        # Once the transport has failed, haste cannot change the outcome.
        if any(each.status == "FAIL" for each in self._verdicts.values()):
            patience /= 4
        limit = _START_SECONDS + _CASE_LIMIT_IN_PATIENCES * patience
        process, pipe = self._child = self._child or self._start()
        verdict = Verdict.failure(f"it did not end in {limit:g} s", CASES[name].rule)
        reusable = False
        try:
            pipe.send((name, patience))
            if pipe.poll(limit):
                verdict, reusable = pipe.recv()
        except (EOFError, OSError):
            self.close()
            seen = f"it ended the process, with status {process.returncode}"
            verdict = Verdict.failure(seen, CASES[name].rule)
        finally:
            if not reusable:
                self.close()
        return verdict

    def close(self) -> None:
        if self._child is not None:
            (process, pipe), self._child = self._child, None
            pipe.close()
            try:
                process.wait(0.2)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _CHILD, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a transport prints is no part of the results.
                pass_fds=[theirs.fileno()],
            )
        ours.send(sys.path)
        ours.send((self._transport, self._conf))
        return process, ours


class TransportConformance(TestCase):
    """Subclass this and set `transport`, to get one test for each case."""

    transport: ClassVar[str]
    """The name, as in `storm.messaging.transport`. Another process must import it."""
    conf: ClassVar[Mapping[str, Any]] = {}
    """Any settings that the transport needs."""
    patience: ClassVar[float] = PATIENCE_SECONDS
    """The seconds without progress after which a case fails."""

    _kit: ClassVar[Kit]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in CASES:
            if not hasattr(cls, f"test_{name}"):
                setattr(cls, f"test_{name}", _as_test(name))

    @classmethod
    def setUpClass(cls) -> None:
        if not isinstance(getattr(cls, "transport", None), str):
            raise TypeError(f"set {cls.__name__}.transport to the transport's name")
        cls._kit = Kit(cls.transport, cls.conf, cls.patience)
        cls.addClassCleanup(cls._kit.close)


def _as_test(name: str) -> Callable[[TransportConformance], None]:
    def test(self: TransportConformance) -> None:
        __tracebackhide__ = True
        verdict = self._kit.verdict(name)
        if verdict.status == "FAIL":
            self.fail(f"{verdict.reason}\n{verdict.detail}".rstrip())
        if obstacle := self._kit.obstacle():
            self.fail(f"not run: {obstacle}")
        if verdict.status != "ok":
            self.skipTest(f"{verdict.status}: {verdict.reason}".removeprefix("skip: "))

    test.__name__ = f"test_{name}"
    return test
