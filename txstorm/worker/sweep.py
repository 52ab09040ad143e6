"""Tells when whatever a spout has emitted must have been processed, though it is not acked."""

from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.worker.queues import Queues


class Sweep:
    """Other spouts may keep the bolts busy for ever. But queues are first in, first out, so a
    tuple has moved on by a stage once they have processed all that they held at one moment.
    """

    def __init__(self, spout: ComponentLayout, layout: Layout, queues: Queues) -> None:
        bolts = layout.downstream_of(spout)
        self._queues = queues
        self._tasks = {task for bolt in bolts for task in bolt.tasks}
        self._in_cycles = {task for bolt in bolts if bolt.cycle for task in bolt.tasks}
        self._stages = max((bolt.stage for bolt in bolts), default=0)
        self.restart()

    def restart(self) -> None:
        self._marks: dict[tuple[object, int], int] | None = None
        self._passed = 0

    def is_through(self) -> bool:
        """Look again. A tuple may go round a cycle any number of times, so those must be idle."""
        everywhere = {None: self._queues.backlogs(), **self._queues.backlogs_elsewhere}
        busy = {
            (worker, task): counts
            for worker, backlogs in everywhere.items()
            for task, counts in backlogs.items()
            if task in self._tasks
        }
        marks = self._marks
        if marks is None or all(done >= marks.get(key, 0) for key, (_, done) in busy.items()):
            self._passed += marks is not None
            self._marks = {key: added for key, (added, _) in busy.items()}
        if any(task in self._in_cycles for _, task in busy):
            self._passed = 0
        # One more than the stages, since the first look may predate the news from other workers.
        return not busy or self._passed > self._stages
