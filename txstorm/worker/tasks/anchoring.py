"""Anchors that follow a call's context, for bolts whose emits are not inside a plain `process`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from txstorm.topology.tuples import Tuple
from txstorm.worker.tasks.attempt import Attempt
from txstorm.worker.tasks.bolt import BoltTask

call_inputs: ContextVar[Mapping[BoltTask, list[Tuple]]] = ContextVar("call_inputs")
"""The inputs of the call that this code is part of. Tasks that it starts inherit the mapping."""


class ContextAnchoredTask(BoltTask):
    @contextmanager
    def calling_with(self, tups: list[Tuple]) -> Iterator[None]:
        """Anchor to `tups` what is emitted inside."""
        inputs: dict[BoltTask, list[Tuple]] = {self: tups}
        token = call_inputs.set(inputs)
        try:
            with Attempt(self, tups) if self.may_retry else nullcontext():
                yield
        finally:
            inputs.clear()  # A task that outlives the call has nothing to do with its input.
            call_inputs.reset(token)

    def anchors_among(self, inputs: list[Tuple]) -> list[Tuple]:
        return inputs

    def emit(
        self,
        tup: Any,
        stream: str | None = None,
        anchors: Iterable[Tuple] | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        if anchors is None and self.auto_anchor and self in (inputs := call_inputs.get({})):
            anchors = self.anchors_among(inputs[self])
        return super().emit(tup, stream, anchors, direct_task, need_task_ids)
