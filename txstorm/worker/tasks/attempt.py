"""One call of a bolt with some inputs. Code that runs in the call finds it by a context variable.

The call's emits are anchored to its inputs, also across awaits and in the tasks that it starts.

If the bolt may be retried, the emits are held too, so that a failed call makes none. A held emit is
anchored at once, so its tree cannot be acked without it. An emit that is discarded is taken out of
its trees again, by acking it.
"""

from contextvars import ContextVar
from typing import Any, NamedTuple

from txstorm.topology.tuples import Tuple
from txstorm.worker.routing.route import Route

_attempt: ContextVar["Attempt | None"] = ContextVar("attempt", default=None)
_get_attempt, _set_attempt, _reset_attempt = _attempt.get, _attempt.set, _attempt.reset
_NO_INPUTS: list[Tuple] = []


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
        self._may_retry: bool = task.may_retry
        if self._may_retry:  # An async bolt makes one of these for each tuple, so spare the others.
            self.undo: dict[object, Any] = {}
            """For each key of the bolt's state that the call has touched, how to put it back."""
            self._held: list[HeldEmit] = []
            self._nbytes = 0
            self._unheld_before = task.unheld_emits
        self._is_open = True
        self._has_failed = self._has_leaked = False
        self._joints: tuple[Tuple, ...] = ()  # The last stands for the inputs not yet settled.
        self._settled_before = -1

    def __enter__(self) -> None:
        self.open()

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        self.close(error)

    def open(self) -> None:
        self._token = _set_attempt(self)
        self._mark_inputs(self)

    def close(self, error: object) -> None:
        _reset_attempt(self._token)
        self._is_open = False
        self._mark_inputs(None)
        if self._may_retry and error is None:
            self._send_held()
        elif self._may_retry:
            self._discard_held()
            self._roll_back()
        for joint in self._joints:
            self._task.log_ack(joint)
        self._inputs, self._joints = _NO_INPUTS, ()

    def _mark_inputs(self, attempt: "Attempt | None") -> None:
        if self._may_retry:
            for tup in self._inputs:
                tup.attempt = attempt

    def parent(self) -> Tuple:
        """What the call's emits are anchored to, unless they say."""
        task = self._task
        if task.calls_process:
            return self._inputs[0]
        settled = task.acked + task.failed
        if settled != self._settled_before:
            unsettled = [tup for tup in self._inputs if not tup.settled]
            if not self._joints or len(unsettled) < len(self._joints[-1].values):
                self._joints += (task.join(unsettled),)
            self._settled_before = settled  # Last, or another thread might find no joint.
        return self._joints[-1]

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
        if self._task.unheld_emits != self._unheld_before:
            self._note_leak()
        held, self._held = self._held, []
        anchors, some_settled = None, False
        for emit in held:
            if emit.anchors is not anchors:  # A list's emits share theirs.
                anchors = emit.anchors
                settled = [tup.settled for tup in anchors or self._inputs]
                some_settled = any(settled)
                if some_settled and not all(settled):
                    self._note_leak()
            if some_settled:
                self._task.send_held(emit)
            else:
                for child in emit.children:
                    self._task.log_ack(child)

    def _roll_back(self) -> None:
        for put_back, key, value in self.undo.values():
            put_back(key, value)
        if self.undo and any(tup.settled for tup in self._inputs):
            self._note_leak()  # No retry will make a settled tuple's changes again.

    def _note_leak(self) -> None:
        if self._has_failed and not self._has_leaked:
            self._task.replayed += 1
        self._has_leaked = True


def open_attempt(task: object) -> Attempt | None:
    """The call of `task` that this code is part of, unless the code has outlived that call."""
    attempt = _get_attempt()
    return attempt if attempt is not None and attempt._task is task and attempt._is_open else None


def find_attempt(task: object, anchors: list[Tuple]) -> Attempt | None:
    """Find an emit's attempt by its context, or on a pool's thread, by its anchors."""
    attempt = _get_attempt()
    if attempt is not None and attempt._task is task and (attempt._is_open or attempt._has_failed):
        return attempt
    for tup in anchors:
        if tup.attempt is not None:
            found: Attempt = tup.attempt
            return found
    return None
