"""Drives a sink's two-phase commit for one task, and keeps the batches that it has prepared."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from zope.interface import implementer

from txstorm.connectors.interfaces import BatchId, ISpool, SinkContext
from txstorm.errors import CheckpointError
from txstorm.worker.state.table import Table
from txstorm.worker.state.task_state import StateContext, TaskState


@implementer(ISpool)
class SinkWriter(TaskState):
    def __init__(self, context: StateContext, task: Any) -> None:
        super().__init__(context, task)
        self._prepared = Table()  # By `BatchId`, as a plain tuple, until each is committed.
        self.tables = {"prepared": self._prepared}
        self._index = self.component.tasks.index(task.task_id)
        self._sequence, self._spooled = count(1), count(1)
        self._next_checkpoint = context.manifest.number + 1

    def owners(self, table: str, keys: Sequence[Any]) -> Iterable[int]:
        """There may be fewer tasks than there were, so the first task commits them all."""
        return [self.component.tasks[0]] * len(keys)

    def start(self) -> None:
        manifest = self.context.manifest
        try:
            self._open()
        except CheckpointError as error:
            if manifest.checkpoint or not manifest.earlier_outcome:
                raise
            # That run may have been killed before it could say that it had finished.
            where = self.context.checkpoints.store.location
            text = f"{error}. The last run in {where} {manifest.earlier_outcome}"
            raise CheckpointError(text) from None
        if self._index == 0:
            self.commit()
            self.task.instance.abort()

    def _open(self) -> None:
        manifest = self.context.manifest
        self.task.instance.open(
            SinkContext(
                topology=manifest.topology or self.component.settings.topology_name,
                name=self.component.name,
                fields=next(iter(self.component.inputs)).fields,
                task_index=self._index,
                task_count=len(self.component.tasks),
                run_id=manifest.run_id,
                attempt=manifest.attempt,
                is_new_run=not manifest.checkpoint,
                is_fresh=manifest.is_fresh,
                spool=self,
            )
        )

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        batch = self.task.instance.prepare(is_last)
        if batch is not None:
            self._prepared[self._index, self.context.manifest.attempt, next(self._sequence)] = batch
        self._next_checkpoint = checkpoint + 1

    def commit(self) -> None:
        for key in sorted(self._prepared):
            self.task.instance.commit(BatchId(*key), self._prepared.peek(key))
            del self._prepared[key]

    def close(self) -> None:
        if self.is_run_finished:
            self.task.instance.finish()

    def add(self, data: bytes) -> str:
        label = f"{self.task.task_id}-{next(self._spooled)}.spool"
        name = self.context.file_name(self._next_checkpoint, label)
        self.context.checkpoints.write(name, data)
        return name

    def read(self, name: str) -> bytes:
        return self.context.checkpoints.read(name, bytes)
