"""Tracebacks as a user should see them: from the user's own code down."""

import traceback
from threading import ExceptHookArgs
from types import FrameType, TracebackType

_OUR_MODULES = ("txstorm.", "importlib.", "contextlib")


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


def describe_thread_error(hook: ExceptHookArgs) -> str | None:
    """None if the thread only exited."""
    if issubclass(hook.exc_type, SystemExit):
        return None
    return f"thread {hook.thread and hook.thread.name!r} raised {hook.exc_type.__name__}"
