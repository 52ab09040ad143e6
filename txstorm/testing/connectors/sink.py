"""The cases that a sink must pass."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, ClassVar

from zope.interface import implementer
from zope.interface.verify import verifyObject

from txstorm.connectors.interfaces import BatchId, ISink, ISpool, SinkContext
from txstorm.errors import CheckpointError, ConnectorError
from txstorm.testing.connectors.base import (
    FIELDS,
    NAME,
    ConnectorConformance,
    Row,
    needs,
    rows,
    stored,
)
from txstorm.topology.specs import ComponentSpec

__tracebackhide__ = True

Batches = dict[BatchId, Any]
# A task that has been fenced off may say so in either way.
_FENCED = CheckpointError, ConnectorError


@implementer(ISpool)
class _Run:
    def __init__(self, is_fresh: bool) -> None:
        self.id, self.is_fresh = secrets.token_hex(8), is_fresh
        self.checkpoint: Batches | None = None
        self._spooled: list[bytes] = []

    def add(self, data: bytes) -> str:
        self._spooled.append(bytes(data))
        return str(len(self._spooled) - 1)

    def read(self, name: str) -> bytes:
        return self._spooled[int(name)]


class _Attempt:
    def __init__(self, run: _Run, number: int, tasks: list[Any]) -> None:
        self.run, self.number, self.tasks = run, number, tasks
        self._sequences = [count(1) for _ in tasks]
        self._prepared: Batches = {}

    def open(self) -> None:
        run = self.run
        for index, task in enumerate(self.tasks):
            task.open(
                SinkContext(
                    topology=NAME,
                    name=NAME,
                    fields=FIELDS,
                    task_index=index,
                    task_count=len(self.tasks),
                    run_id=run.id,
                    attempt=self.number,
                    is_new_run=run.checkpoint is None,
                    is_fresh=run.is_fresh,
                    spool=run,
                )
            )

    def recover(self, batches: Batches | None) -> None:
        for batch_id, batch in sorted((batches or {}).items()):
            self.tasks[0].commit(batch_id, stored(batch))
        self.tasks[0].abort()

    def write(self, some: Sequence[Row]) -> None:
        for index, task in enumerate(self.tasks):
            if share := some[index :: len(self.tasks)]:
                task.write(share)

    def prepare(self, is_last: bool = False) -> None:
        for index, task in enumerate(self.tasks):
            if (batch := task.prepare(is_last)) is not None:
                batch_id = BatchId(index, self.number, next(self._sequences[index]))
                self._prepared[batch_id] = stored(batch)

    def checkpoint(self, is_last: bool = False) -> None:
        """Take one, as far as the manifest."""
        self.prepare(is_last)
        self.run.checkpoint = dict(self._prepared)

    def commit(self, most: int | None = None) -> None:
        for batch_id in sorted(self._prepared)[:most]:
            self.tasks[batch_id.writer].commit(batch_id, stored(self._prepared.pop(batch_id)))

    def save(self, some: Sequence[Row], is_last: bool = False) -> None:
        self.write(some)
        self.checkpoint(is_last)
        self.commit()


class SinkConformance(ConnectorConformance):
    """Subclass this, and write `make_sink` and `visible`, to get one test for each case.

    A row is a whole number and some text, in the fields "number" and "text".
    """

    refuses_earlier_output: ClassVar[bool] = True
    """Set it to False if a new run may write where another has."""
    upserts: ClassVar[bool] = False
    """Set it to True if a row replaces an earlier one with the same number."""

    _run: _Run

    def make_sink(self) -> ComponentSpec:
        """Set up a new, empty destination, and return the spec of a sink for it, with no inputs."""
        raise NotImplementedError(f"{type(self).__name__} needs a make_sink method")

    def visible(self) -> Iterable[Sequence[Any]]:
        """All the rows that a reader of that destination sees now, in any order."""
        raise NotImplementedError(f"{type(self).__name__} needs a visible method")

    def _begin(self, tasks: int = 1) -> _Attempt:
        self._spec, self._run, self._attempts = self.make_sink(), _Run(is_fresh=False), count(1, 3)
        return self._restart(tasks)

    def _open(self, tasks: int = 1) -> _Attempt:
        """The earlier attempt's tasks are not told: they have crashed, or stalled."""
        started = [self._start_task(self._spec, index, tasks) for index in range(tasks)]
        attempt = _Attempt(self._run, next(self._attempts), started)
        attempt.open()
        return attempt

    def _restart(self, tasks: int = 1) -> _Attempt:
        attempt = self._open(tasks)
        attempt.recover(self._run.checkpoint)
        return attempt

    def _expect(self, due: Sequence[Row], when: str) -> None:
        seen: list[Sequence[Any]] = []

        def has_enough() -> bool:
            seen[:] = self.visible()
            return len(seen) >= len(due)

        self._wait_until(has_enough)
        self._compare(seen, due, when)

    def case_provides_the_interface(self) -> None:
        verifyObject(ISink, self._begin().tasks[0])

    def case_identity_is_steady_text(self) -> None:
        first, second = (task.identify() for task in self._begin(tasks=2).tasks)
        if first != second or not all(type(text) is str for text in [*first, *first.values()]):
            self.fail(f"identify must give the same dict of text each time: {first}, {second}")

    def case_rows_are_hidden_until_they_are_committed(self) -> None:
        attempt = self._begin()
        attempt.write(rows(0, 10))
        self._expect([], "after write")
        attempt.checkpoint(is_last=True)
        self._expect([], "after prepare")
        attempt.commit()
        self._expect(rows(0, 10), "after commit")

    def case_a_commit_shows_no_later_rows(self) -> None:
        attempt = self._begin()
        attempt.write(rows(0, 10))
        attempt.checkpoint()
        attempt.write(rows(10, 20))
        attempt.commit()
        self._restart()
        self._expect(rows(0, 10), "with rows written between prepare and commit, and a crash")

    def case_many_checkpoints_give_each_row_once(self) -> None:
        attempt = self._begin(tasks=2)
        for start, stop in (0, 1), (1, 1), (1, 10), (10, 5000), (5000, 5003):
            attempt.save(rows(start, stop))
        attempt.save([], is_last=True)
        self._expect(rows(0, 5003), "after the last checkpoint")

    def case_a_finish_keeps_the_rows(self) -> None:
        attempt = self._begin(tasks=2)
        attempt.save(rows(0, 10), is_last=True)
        for task in attempt.tasks:
            task.finish()
        self._expect(rows(0, 10), "after finish")

    def case_no_rows_make_no_batch(self) -> None:
        if (batch := self._begin().tasks[0].prepare(False)) is not None:
            self.fail(f"with no rows, prepare must give None, not {batch!r}")

    def case_a_crash_before_the_first_checkpoint_leaves_nothing(self) -> None:
        attempt = self._begin()
        attempt.write(rows(0, 10))
        attempt.prepare()
        self._restart().save(rows(0, 5), is_last=True)
        self._expect(rows(0, 5), "after a crash between prepare and the first checkpoint")

    def case_a_batch_in_no_checkpoint_is_discarded(self) -> None:
        attempt = self._begin()
        attempt.save(rows(0, 10))
        attempt.write(rows(10, 20))
        attempt.prepare()
        attempt = self._restart()
        self._expect(rows(0, 10), "after a crash between prepare and the checkpoint")
        attempt.save(rows(10, 15), is_last=True)
        self._expect(rows(0, 15), "after some of those rows came again")

    def case_a_crash_before_commit_loses_nothing(self) -> None:
        attempt = self._begin()
        attempt.write(rows(0, 5000))
        attempt.checkpoint()
        self._restart()
        self._expect(rows(0, 5000), "after a crash between the checkpoint and commit")

    def case_a_batch_is_committed_only_once(self) -> None:
        self._begin().save(rows(0, 10))
        self._restart()
        attempt = self._restart()
        self._expect(rows(0, 10), "after two recoveries from one checkpoint")
        attempt.save(rows(10, 20), is_last=True)
        self._expect(rows(0, 20), "after the next attempt's first batch")

    @needs(lambda cls: not cls.upserts)
    def case_equal_batches_both_count(self) -> None:
        attempt = self._begin()
        attempt.save(rows(0, 10))
        attempt.save(rows(0, 10), is_last=True)
        self._expect(rows(0, 10) * 2, "after two batches of the same rows")

    def case_a_checkpoint_may_hold_several_batches_of_one_task(self) -> None:
        attempt = self._begin()
        for start in 0, 10:
            attempt.write(rows(start, start + 10))
            attempt.checkpoint()
        attempt.commit(most=1)
        self._restart()
        self._restart()
        self._expect(rows(0, 20), "after a crash between two commits")

    def case_the_number_of_tasks_may_change(self) -> None:
        attempt = self._begin(tasks=2)
        for start, tasks in (0, 4), (12, 1), (24, 3):
            attempt.write(rows(start, start + 12))
            attempt.checkpoint()
            attempt.commit(most=1)
            attempt = self._restart(tasks)
            self._expect(rows(0, start + 12), f"after a crash, and a change to par={tasks}")
        attempt.save(rows(36, 48), is_last=True)
        self._expect(rows(0, 48), "after the last checkpoint")

    def case_a_stalled_task_commits_late(self) -> None:
        stalled = self._begin()
        stalled.write(rows(0, 10))
        stalled.checkpoint()
        attempt = self._restart()
        attempt.save(rows(10, 20))
        with suppress(*_FENCED):
            stalled.commit()
        self._restart().save(rows(20, 30), is_last=True)
        self._expect(rows(0, 30), "after a task of an earlier attempt woke and committed")

    def case_a_stalled_task_writes_on(self) -> None:
        stalled = self._begin()
        stalled.save(rows(0, 10))
        stalled.write(rows(10, 15))
        attempt = self._restart()
        attempt.save(rows(10, 12))
        attempt.write(rows(12, 20))
        attempt.checkpoint(is_last=True)
        with suppress(*_FENCED):
            stalled.write(rows(15, 30))
            stalled.prepare()
        attempt.commit()
        self._expect(rows(0, 20), "after a task of an earlier attempt woke and wrote")

    def case_a_stalled_task_recovers_late(self) -> None:
        self._begin().save(rows(0, 10))
        stalled, batches = self._open(), self._run.checkpoint
        attempt = self._restart()
        attempt.write(rows(10, 20))
        attempt.checkpoint(is_last=True)
        with suppress(*_FENCED):
            stalled.recover(batches)
        self._restart()
        self._expect(rows(0, 20), "after a task of an earlier attempt woke and aborted")

    @needs(lambda cls: cls.refuses_earlier_output)
    def case_a_new_run_is_refused_until_it_is_fresh(self) -> None:
        self._begin().save(rows(0, 10), is_last=True)
        self._run = _Run(is_fresh=False)
        try:
            self._restart()
        except CheckpointError as error:
            if "--fresh" not in str(error):
                self.fail(f"the refusal must name --fresh: {error}")
        else:
            self.fail("a new run was let in where an earlier one has written")
        self._expect(rows(0, 10), "after a new run was refused")
        self._run = _Run(is_fresh=True)
        self._restart().save(rows(10, 20))
        self._restart().save(rows(20, 30), is_last=True)
        later = [row for row in self.visible() if row[0] >= 10]  # It may keep the earlier rows.
        self._compare(later, rows(10, 30), "after a fresh run with a crash")
