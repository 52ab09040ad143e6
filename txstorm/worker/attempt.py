"""One call of a bolt that may be retried. Its emits are held, so that a failed call makes none."""

from contextvars import ContextVar
from typing import Any

_attempt: ContextVar["Attempt | None"] = ContextVar("attempt", default=None)


class Attempt:
    """A context manager round the call."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self._held: list[Any] = []
        self._weight = 0
        self._has_sent = False

    def __enter__(self) -> None:
        self._token = _attempt.set(self)

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        _attempt.reset(self._token)
        try:
            if error is None:
                self.release()
            elif self._has_sent:
                self.task.replayed += 1
        finally:
            self.task = None  # An asyncio task that outlives the call emits at once.

    def hold(self, emit: Any, weight: int) -> None:
        self._held.append(emit)
        self._weight += weight
        if self._weight > self.task.component.settings.queue_bytes:
            self.release()

    def release(self) -> None:
        held, self._held, self._weight = self._held, [], 0
        for emit in held:
            self._has_sent = True
            self.task.send_held(emit)


def current_attempt(task: object) -> Attempt | None:
    attempt = _attempt.get()
    return attempt if attempt is not None and attempt.task is task else None
