"""What becomes of an exception in a component."""

import traceback
from types import FrameType, TracebackType

from txstorm.topology.tuples import Tuple
from txstorm.worker.lanes import Doorbell
from txstorm.worker.observer import Observer
from txstorm.worker.stats import describe, log

_OUR_MODULES = ("txstorm.", "importlib.", "contextlib")


class Faults:
    """Logs components' exceptions, from any thread, and keeps the first that ends the worker."""

    def __init__(self, reactor_bell: Doorbell, observer: Observer | None = None) -> None:
        self.fatal: str | None = None
        self.survived = 0  # Those for which no tuple can be failed, to make up for them.
        self._reactor_bell = reactor_bell
        self._observer = observer

    def end_worker(self, cause: str) -> None:
        self.fatal = self.fatal or cause
        self._reactor_bell.ring()

    def report(
        self,
        component: str,
        task: int,
        method: str,
        error: BaseException,
        tup: Tuple | None,
        fatal: bool,
    ) -> None:
        summary = f"{component!r} (task {task}) raised {type(error).__name__} in {method}"
        of_tup = "" if tup is None else f" of {describe(tup)}"
        log.error(
            "{summary}{tup}\n{traceback}",
            summary=summary,
            component=component,
            tup=of_tup,
            traceback=format_user_error(error),
        )
        if self._observer is not None:
            self._observer.note_error(error, summary + of_tup, fatal)
        if fatal:
            self.end_worker(summary)
        elif tup is None or tup.settled:
            self.survived += 1


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_OUR_MODULES)


def users_part(frames: TracebackType | None) -> TracebackType | None:
    """A traceback without the frames of txstorm that lead to the user's code."""
    while frames and is_ours(frames.tb_frame):
        frames = frames.tb_next
    return frames


def format_user_error(error: BaseException) -> str:
    frames = users_part(error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
