"""One call of a bolt that may be retried. Its emits are held, so that a failed call makes none.

A held emit is anchored at once, so its tree cannot be acked without it. An emit that is discarded
is taken out of its trees again, by acking it.
"""

from contextvars import ContextVar
from typing import Any, NamedTuple

from txstorm.topology.tuples import Tuple
from txstorm.worker.routing.route import Route

_attempt: ContextVar["Attempt | None"] = ContextVar("attempt", default=None)


class HeldEmit(NamedTuple):
    route: Route
    values: list[Any]
    tasks: list[int]
    children: list[Tuple]  # One for each task.
    anchors: list[Tuple]


class Attempt:
    """A context manager round the call. If any emit of a failed call gets out, the task counts a
    replay, since the next attempt may make it again.
    """

    def __init__(self, task: Any, inputs: list[Tuple]) -> None:
        self._task = task
        self._inputs = inputs
        self._held: list[HeldEmit] = []
        self._nbytes = 0
        self._unheld_before = task.unheld_emits
        self._is_open = True
        self._has_failed = self._has_leaked = False

    def __enter__(self) -> None:
        self._token = _attempt.set(self)
        for tup in self._inputs:
            tup.attempt = self

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        _attempt.reset(self._token)
        self._is_open = False
        for tup in self._inputs:
            tup.attempt = None
        if error is None:
            self._send_held()
        else:
            self._discard_held()
        self._inputs = []

    def hold(self, emit: HeldEmit, nbytes: int) -> None:
        self._held.append(emit)
        self._nbytes += nbytes
        if not self._is_open or self._nbytes > self._task.component.settings.queue_bytes:
            self._note_leak()
            self._send_held()

    def _send_held(self) -> None:
        held, self._held, self._nbytes = self._held, [], 0
        for emit in held:
            self._task.send_held(emit)

    def _discard_held(self) -> None:
        """Discard the emits, except those anchored to a settled tuple: no retry will make those."""
        self._has_failed = True
        if self._has_leaked:
            self._task.replayed += 1
        settled = [tup.settled for tup in self._inputs]
        if self._task.unheld_emits != self._unheld_before:
            self._note_leak()
        held, self._held = self._held, []
        for emit in held:
            anchors_settled = [tup.settled for tup in emit.anchors] or settled
            if any(anchors_settled):
                if not all(anchors_settled):
                    self._note_leak()
                self._task.send_held(emit)
            else:
                self._task.discard_held(emit)

    def _note_leak(self) -> None:
        if self._has_failed and not self._has_leaked:
            self._task.replayed += 1
        self._has_leaked = True


def find_attempt(task: object, anchors: list[Tuple] | None) -> Attempt | None:
    """Find an emit's attempt by its context, or on a pool's thread, by its anchors."""
    attempt = _attempt.get()
    if attempt is not None and attempt._task is task and (attempt._is_open or attempt._has_failed):
        return attempt
    for tup in anchors or ():
        if tup.attempt is not None:
            found: Attempt = tup.attempt
            return found
    return None
