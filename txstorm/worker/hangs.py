"""Notices a component that is stuck in a call, and says where."""

import sys
from collections.abc import Callable
from itertools import dropwhile
from traceback import StackSummary, walk_stack
from types import FrameType

from txstorm.worker.executor import Executor
from txstorm.worker.faults import is_ours
from txstorm.worker.lanes import threads_awaiting_room
from txstorm.worker.stats import log
from txstorm.worker.threads import ExecutorThread


class HangWatch:
    """Watches one executor's thread. It only reports: a call may have good reason to block."""

    def __init__(
        self, executor: Executor, thread: ExecutorThread, now: Callable[[], float]
    ) -> None:
        self._executor = executor
        self._thread = thread
        self._now = now
        self._progress = -1
        self._moved_at = now()
        self._reported = False

    def check(self) -> None:
        executor, thread = self._executor, self._thread
        progress = thread.steps + executor.progress()
        still = self._now() - self._moved_at
        # A thread that waits in `emit` is held up by another, which is the one to report.
        if progress != self._progress or thread.resting or thread.ident in threads_awaiting_room:
            if self._reported and executor.initialized:
                log.info("{name} moves again", name=thread.name)
            self._progress, self._moved_at, self._reported = progress, self._now(), False
        elif not self._reported and still >= executor.component.settings.hang_timeout:
            self._reported = True
            if not executor.initialized:
                log.info("{name} is still initializing", name=thread.name)
            elif thread.is_alive():
                log.warn(
                    "{name} may be hung: it has been in one call for {still:.0f} s\n{stack}",
                    name=thread.name,
                    component=executor.component.name,
                    still=still,
                    stack=stack_of(thread),
                )


def stack_of(thread: ExecutorThread) -> str:
    """Where a thread is, from the first frame that is the user's."""
    innermost = sys._current_frames().get(thread.ident or 0)
    frames = reversed(list(walk_stack(innermost))) if innermost else ()
    users = dropwhile(lambda entry: _leads_to_the_user(entry[0]), frames)
    return "".join(StackSummary.extract(users).format()).rstrip()


def _leads_to_the_user(frame: FrameType) -> bool:
    return is_ours(frame) or frame.f_globals.get("__name__") == "threading"
