"""How often each method of each task has raised, and the last exception, for those who watch."""

import traceback
from collections import deque
from threading import Lock
from types import TracebackType

from msgspec import Struct

MAX_MESSAGE = 4000  # Characters.
MAX_FRAMES = 30


class Raised(Struct):
    """How often one method of one task has raised, and the last exception.

    It holds only text, since an exception would keep its frames and their locals alive.
    """

    task: int
    method: str
    count: int
    type: str
    message: str | None  # None on a port that other machines can reach.
    stack: list[str]
    time: float  # On the worker's clock in `ErrorHistory`, and Unix time in a snapshot.
    gap: float | None = None  # The seconds since the exception before.


class ErrorHistory:
    """One record for each task and method, so the topology bounds it. Any thread may use it."""

    def __init__(self) -> None:
        self._records: dict[tuple[int, str], Raised] = {}
        self._lock = Lock()

    def add(
        self, task: int, method: str, error: BaseException, where: TracebackType | None, now: float
    ) -> None:
        message = _message(error)
        stack = [
            f'File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
            for frame, line in deque(traceback.walk_tb(where), MAX_FRAMES)
        ]
        with self._lock:
            last = self._records.get((task, method))
            count, gap = (last.count + 1, now - last.time) if last else (1, None)
            raised = Raised(task, method, count, type(error).__name__, message, stack, now, gap)
            self._records[task, method] = raised

    def records(self) -> list[Raised]:
        with self._lock:
            return list(self._records.values())


def _message(error: BaseException) -> str:
    try:
        return str(error)[:MAX_MESSAGE]
    except Exception:
        return "<its __str__ raised>"
