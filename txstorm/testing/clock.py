"""One fake clock for Twisted and asyncio."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import inf
from threading import get_ident
from typing import Any
from unittest.mock import patch

from twisted.internet.task import Clock
from twisted.python.failure import Failure


class FakeReactor(Clock):
    """A `Clock` with as much of a reactor as a worker uses. Its thread pool runs work at once."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = get_ident()
        self._from_threads: deque[Callable[[], object]] = deque()

    def callFromThread(self, function: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        if get_ident() == self._thread:
            self.callLater(0, function, *args, **kwargs)
        else:
            self._from_threads.append(partial(function, *args, **kwargs))

    def getThreadPool(self) -> "FakeReactor":
        return self

    def callInThreadWithCallback(
        self, on_result: Callable[..., object], work: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        try:
            result = work(*args, **kwargs)
        except Exception:
            on_result(False, Failure())
        else:
            on_result(True, result)

    def next_call_at(self) -> float:
        if self._from_threads:
            return self.seconds()
        return min([call.getTime() for call in self.calls], default=inf)

    def has_work(self) -> bool:
        return self.next_call_at() <= self.seconds()

    def turn(self) -> None:
        """Unlike `advance(0)`, this returns even if each call schedules another."""
        while self._from_threads:
            self.callLater(0, self._from_threads.popleft())
        for call in sorted(self.calls, key=lambda call: call.getTime()):
            if call.active() and call.getTime() <= self.seconds():
                self.calls.remove(call)
                call.called = 1
                call.func(*call.args, **call.kw)

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """Meanwhile, take the global reactor's timers and thread pool, and hide a running loop."""
        from twisted.internet import reactor

        names = "callLater", "seconds", "callFromThread", "getThreadPool"
        stand_ins = {name: getattr(self, name) for name in names}
        with patch.multiple(reactor, **stand_ins), _outside_running_loop():
            yield


@contextmanager
def _outside_running_loop() -> Iterator[None]:
    """Hide the loop of a notebook or an async test, since a thread may run only one.

    That loop cannot turn meanwhile anyway: the harness was called from it, and does not await.
    """
    loop = asyncio._get_running_loop()
    with ExitStack() as undo:
        if loop is not None:
            if task := asyncio.current_task(loop):
                asyncio._leave_task(loop, task)
                undo.callback(asyncio._enter_task, loop, task)
            asyncio._set_running_loop(None)
            undo.callback(asyncio._set_running_loop, loop)
        yield


class FakeLoop(asyncio.SelectorEventLoop):
    """An event loop that keeps a `FakeReactor`'s time. Work for an executor is run at once."""

    def __init__(self, clock: FakeReactor) -> None:
        self.has_work = False
        self._fake = clock
        super().__init__()

    def time(self) -> float:
        return self._fake.seconds()

    def call_soon(self, *args: Any, **kwargs: Any) -> asyncio.Handle:  # type: ignore[override]
        self.has_work = True
        return super().call_soon(*args, **kwargs)

    def call_at(self, when: float, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        self._fake.callLater(max(0, when - self.time()), lambda: None)  # So time stops there.
        return super().call_at(when, *args, **kwargs)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def turn(self) -> None:
        """One turn of the loop, with one of the reactor inside it."""
        self.call_soon(self._fake.turn)
        self.stop()
        self.has_work = False
        self.run_forever()
