"""How often each method of each task has raised, and the last exception, for those who watch."""

import traceback
from collections import deque
from math import inf
from threading import Lock
from types import TracebackType

from msgspec import Struct

MAX_MESSAGE = 4000  # Characters.
MAX_FRAMES = 30


class ErrorRecord(Struct, frozen=True):
    """It holds only text, since an exception would keep its frames and their locals alive."""

    task: int
    method: str
    count: int
    type: str
    message: str
    frames: tuple[tuple[str, int, str], ...]  # File, line and function.
    at: float
    previous_at: float  # That of the one before it, or -inf.


class ErrorHistory:
    """One record for each task and method, so the topology bounds it. Any thread may use it."""

    def __init__(self) -> None:
        self._records: dict[tuple[int, str], ErrorRecord] = {}
        self._lock = Lock()

    def add(
        self, task: int, method: str, error: BaseException, where: TracebackType | None, now: float
    ) -> None:
        message = _message(error)
        frames = deque(
            (
                (frame.f_code.co_filename, line, frame.f_code.co_name)
                for frame, line in traceback.walk_tb(where)
            ),
            MAX_FRAMES,
        )
        with self._lock:
            last = self._records.get((task, method))
            count, previous_at = (last.count + 1, last.at) if last else (1, -inf)
            self._records[task, method] = ErrorRecord(
                task, method, count, type(error).__name__, message, tuple(frames), now, previous_at
            )

    def records(self) -> list[ErrorRecord]:
        with self._lock:
            return list(self._records.values())


def _message(error: BaseException) -> str:
    try:
        return str(error)[:MAX_MESSAGE]
    except Exception:
        return "<its __str__ raised>"
