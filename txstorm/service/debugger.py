"""`breakpoint()` in a worker: pdb, with the topology standing still while it waits."""

import dis
import faulthandler
import inspect
import os
import pdb
import select
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from types import FrameType
from typing import Any

from twisted.logger import Logger

from txstorm.worker import Worker, WorkerStopped, paused

# What lies between two calls of the user's code, so that stepping passes over it.
_PLUMBING = {*sys.stdlib_module_names, "txstorm", "twisted", "zope", "msgspec", "namedtuple_Values"}
_POLL_INTERVAL = 0.05  # How often the prompt looks for a signal to stop.

_log = Logger("txstorm.worker")


class Debugger:
    """Takes the place of `pdb.set_trace`, which is what `breakpoint()` calls by default."""

    def __init__(self, worker: Worker, has_terminal: bool, stop_signals: Sequence[int]) -> None:
        """`stop_signals` gains a member when the process is told to stop."""
        self._worker = worker
        self._has_terminal = has_terminal
        self._prompt = RLock()
        self._stop_signals = stop_signals
        self._quit = False
        self._passed_over: set[str] = set()

    def set_trace(self, *, header: str | None = None, **options: object) -> None:
        frame = sys._getframe(1)
        if self._quit:
            raise WorkerStopped
        if obstacle := self._obstacle():
            place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            if place not in self._passed_over:
                self._passed_over.add(place)
                _log.warn(
                    "Passing over the breakpoint at {place}: {why}", place=place, why=obstacle
                )
            return
        session = _Session(self)
        if header is not None:
            session.message(header)
        session.set_trace(frame)

    def _obstacle(self) -> str | None:
        if not self._has_terminal:
            return "this worker has no terminal. Use `txstorm run` or `twistd -n`"
        if len(self._worker.assignment.executors) > 1:
            return "other workers would time its tuples out. Use `txstorm run --workers 1`"
        return "the worker is stopping" if self._stop_signals else None

    @contextmanager
    def prompting(self) -> Iterator[None]:
        """One thread at a time has the prompt."""
        faulthandler.cancel_dump_traceback_later()  # The reactor sets it again when it next turns.
        with self._prompt:
            if self._quit:
                raise WorkerStopped
            with paused():
                yield

    def quit(self) -> None:
        """The rest of the call is not run, so the tuples in flight cannot be drained."""
        self._quit = True
        self._worker.fail("the debugger was quit")
        raise WorkerStopped

    def readline(self) -> str:
        """Read a command and nothing after it. A signal to stop counts as the end of input."""
        line = b""
        while not line.endswith(b"\n"):
            if self._stop_signals:
                return ""
            if select.select([0], [], [], _POLL_INTERVAL)[0]:
                if not (byte := os.read(0, 1)):
                    if not line:
                        self._worker.fail("standard input ended at a breakpoint")
                    break
                line += byte
        command = line.decode(errors="replace")
        # A terminal has echoed it. The return tells the launcher that the prompt's line is over.
        print(end="\r" if os.isatty(0) else command, file=sys.stderr, flush=True)
        return command


class _Session(pdb.Pdb):
    def __init__(self, debugger: Debugger) -> None:
        commands: Any = debugger
        super().__init__(stdin=commands, stdout=sys.stderr, skip=_PLUMBING, nosigint=True)
        self._debugger = debugger

    def is_skipped_module(self, module_name: str | None) -> bool:
        return str(module_name).partition(".")[0] in _PLUMBING

    def dispatch_return(self, frame: FrameType, arg: Any) -> Any:
        """pdb finds a coroutine's end by its StopIteration, which compiled code never raises."""
        code = frame.f_code
        has_returned = "RETURN" in dis.opname[code.co_code[frame.f_lasti]]
        if frame is self.stopframe and code.co_flags & inspect.CO_COROUTINE and has_returned:
            self.set_step()
            return self.trace_dispatch
        return super().dispatch_return(frame, arg)

    def user_exception(self, frame: FrameType, exc_info: Any) -> None:
        """pdb would stop in whatever drives a coroutine, as that ends."""
        if self.is_skipped_module(frame.f_globals.get("__name__")):
            self.set_step()
        else:
            super().user_exception(frame, exc_info)

    def interaction(self, *arguments: Any) -> None:
        sys.stdout.flush()
        with self._debugger.prompting():
            super().interaction(*arguments)
            if self.quitting:
                self._debugger.quit()
