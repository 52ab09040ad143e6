"""Drives an executor on a thread of its own, so that its components may block."""

import select
import sys
import time
from collections.abc import Callable
from itertools import dropwhile
from threading import Lock, Thread
from traceback import StackSummary, walk_stack
from types import FrameType

from txstorm.config import WAIT_STRATEGIES, Settings
from txstorm.tracebacks import is_ours
from txstorm.worker import clock
from txstorm.worker.channels.channel import WorkerStopped, threads_awaiting_room
from txstorm.worker.executors.executor import Executor
from txstorm.worker.waker import Waker

# What each polling strategy does between looks. All release the GIL; os.sched_yield would not.
_PAUSES: dict[str, Callable[[], object]] = {
    "sleep": lambda: time.sleep(0.001),
    "yield": lambda: time.sleep(0),
    "spin": lambda: select.select([], [], [], 0),
}
# Waits this short cannot be interrupted. Otherwise every ack would wake a spout to send a tuple
# or two, whose acks would wake it again, and that extra work would lengthen the worst latencies.
_NAP = 0.00025


class Waiter:
    """Waits for a waker, in the way that `topology.disruptor.wait.strategy` says."""

    def __init__(self, settings: Settings) -> None:
        self._silence = Lock()  # Held until a wake. An Event costs many times as much.
        self._pause = _PAUSES.get(WAIT_STRATEGIES[settings.wait_strategy])
        self._timeout = settings.wait_timeout_ms / 1000
        self.waker = Waker(self._release)

    def arm(self) -> None:
        self._silence.acquire(blocking=False)
        self.waker.arm()

    def wait(self, seconds: float) -> None:
        """Return once there has been a wake since `arm`, or after `seconds` or the wait timeout."""
        seconds = min(seconds, self._timeout)
        if self._pause is not None:
            deadline = time.monotonic() + seconds
            while self._silence.locked() and time.monotonic() < deadline:
                self._pause()
        elif seconds <= _NAP:
            time.sleep(seconds)
        else:
            self._silence.acquire(timeout=seconds)

    def _release(self) -> None:
        try:  # noqa: SIM105
            self._silence.release()
        except RuntimeError:
            pass  # An earlier wake, on a slower thread, has just released the lock.


class ComponentThread(Thread):
    """An executor's thread, which plays the part of the main thread for its components."""


class ExecutorThread:
    executor: Executor

    def __init__(self, settings: Settings) -> None:
        self._waiter = Waiter(settings)
        self.waker = self._waiter.waker
        # A daemon, so that a component that never returns cannot keep the process alive.
        self._thread = ComponentThread(target=self._run, daemon=True)
        self._steps = 0
        self.is_resting = False

    def start(self) -> None:
        self._thread.name = self.executor.name
        self.executor.rest = self._rest_in_call
        self._thread.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def awaited_task(self) -> int | None:
        """The task whose full channel holds the thread up."""
        return threads_awaiting_room.get(self._thread.ident or 0)

    def is_busy(self) -> bool:
        return not (self.is_resting or self._thread.ident in threads_awaiting_room)

    def progress(self) -> object:
        return self._steps + self.executor.progress() if self.is_busy() else None

    def stack(self) -> str:
        innermost = sys._current_frames().get(self._thread.ident or 0)
        frames = reversed(list(walk_stack(innermost))) if innermost else ()
        users = dropwhile(lambda entry: _leads_to_the_user(entry[0]), frames)
        return "".join(StackSummary.extract(users).format()).rstrip()

    def _run(self) -> None:
        self._guard(self._work)
        self._guard(self.executor.clean_up)

    def _work(self) -> None:
        while True:
            self._waiter.arm()
            if self.executor.stopping:
                return
            delay = clock.POLL_INTERVAL if clock.is_paused() else self.executor.step()
            self._steps += 1
            if delay > 0:
                self._rest(delay)

    def _rest(self, seconds: float) -> None:
        self.is_resting = True
        self._waiter.wait(seconds)
        self.is_resting = False

    def _rest_in_call(self, seconds: float) -> None:
        self._rest(seconds)
        self._waiter.arm()

    def _guard(self, work: Callable[[], object]) -> None:
        try:
            work()
        except WorkerStopped:
            pass
        except BaseException as error:  # Such as SystemExit, which would end the thread silently.
            executor = self.executor
            task = executor.current_task or executor.tasks[min(executor.tasks)]
            executor.report(task, "its thread", error, vital=True)


def _leads_to_the_user(frame: FrameType) -> bool:
    return is_ours(frame) or frame.f_globals.get("__name__") == "threading"
