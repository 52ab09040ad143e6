"""The contract between a worker and a source or a sink.

A checkpoint holds each source's positions and each sink's prepared batches. After a crash, sources
are opened at those positions, and those batches are committed, perhaps for a second time. So a
source must be able to give the same records again, and a sink to know a batch that it committed.

A task's methods are all called on one thread, and may block. Positions and batches are any values
that a tuple can carry. They are stored, so a connector must go on reading those that it once made.

A `ConnectorError` fails the attempt, and the next may succeed. A `CheckpointError` ends the run.
Both are shown with no traceback, so each must name its cause and its fix.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from zope.interface import Attribute, Interface


class IPartitionReader(Interface):
    """Reads one partition of a source, in order."""

    position = Attribute(
        "Where reading would go on: just after the last record that `next_batch` has dealt with. "
        "It is read at each checkpoint, and may raise `CheckpointError` to prevent that."
    )
    is_finished = Attribute("Whether no more records can come. The reader is then closed.")
    lag = Attribute("About how much is left to read, in the source's `lag_unit`, or 0 if unknown.")
    size = Attribute("The whole of a finite partition in that unit, or 0 if unknown.")

    def next_batch(limit: int) -> Sequence[Sequence[Any]]:
        """Return the next rows, at most `limit`, or none if there are none yet.

        A checkpoint waits for this call, so it must not wait for input for more than a moment. A
        record that cannot be made into a row goes to the source's `reject`, and counts as read.
        """

    def locate(index: int) -> str:
        """Where that row of the last batch came from, such as "a.csv, line 7"."""

    def commit(position: Any) -> None:
        """A checkpoint has stored `position`, so no record before it will be asked for again.

        The position at which a partition finished comes after `close`.
        """

    def close() -> None:
        """Release what the reader holds."""


class ISource(Interface):
    """Input that is split into named partitions, which the worker deals out to its tasks."""

    is_finite = Attribute("Whether the input ends once each partition is finished.")
    lag_unit = Attribute('What a reader\'s `lag` counts, such as "bytes" or "records".')
    discovery_secs = Attribute("How often an endless source is asked for its partitions again.")

    def partitions() -> Sequence[str]:
        """The names of all the partitions, in the order in which to read them.

        A name must mean the same partition in every worker, and in every later attempt.
        """

    def open(partition: str, position: Any) -> IPartitionReader:
        """Return a reader that starts at `position`, or at the start if that is None.

        All of a task's partitions are opened at once, so a reader should hold little until it is
        read. A partition that was left unfinished is opened even if it is no longer listed. Raise
        `CheckpointError` if what follows `position` cannot be read as it would have been.
        """


class ISpool(Interface):
    """Keeps a sink's rows in the checkpoints' store, until their batch has been committed."""

    def add(data: bytes) -> str:
        """Store `data` durably, and return a name for it that a batch can hold."""

    def read(name: str) -> bytes:
        """What was stored under `name`, by this task or by any earlier one."""


class BatchId(NamedTuple):
    """Names a prepared batch, among those of one sink in one run."""

    writer: int
    """The index of the task that prepared it."""
    attempt: int
    sequence: int
    """It counts that task's batches in that attempt, from 1."""

    @property
    def number(self) -> int:
        """A 63-bit number that rises with each of the writer's batches, through the whole run."""
        return self.attempt << 32 | self.sequence


class SinkContext(NamedTuple):
    """What a sink's task is told as it is opened."""

    topology: str
    name: str
    fields: tuple[str, ...]
    """The names of each row's values."""
    task_index: int
    task_count: int
    run_id: str
    """It stays the same through restarts, until the input ends or the checkpoints are discarded."""
    attempt: int
    """It rises at each recovery. A task of an earlier attempt may have stalled, and may wake."""
    is_new_run: bool
    """Whether the run has no checkpoint yet, and so has committed nothing."""
    is_fresh: bool
    """Whether the user has asked, by `--fresh`, for this run in spite of any earlier output."""
    spool: ISpool


class ISink(Interface):
    """Output that becomes visible only when a checkpoint holds all that led to it.

    At the start of an attempt each task is opened. The first task then commits the last
    checkpoint's batches, whichever tasks prepared them, and calls `abort`. Only then do rows come.
    """

    def open(context: SinkContext) -> None:
        """Get ready to write. Raise `CheckpointError` if a new run would spoil earlier output."""

    def write(rows: Sequence[Sequence[Any]]) -> None:
        """Take rows, and show none of them yet. If this raises, it must have taken none."""

    def prepare(is_last: bool) -> Any:
        """Return a batch that stands for the rows since the last one, or None if there are none.

        From then on, any task on any machine must be able to commit the batch, even after a crash.
        If `is_last`, the run is about to stop or finish, so nothing may be kept back for later.
        """

    def commit(batch_id: BatchId, batch: Any) -> None:
        """Make the batch's rows visible, durably, unless that has been done already.

        A writer's batches come in their order. One from an earlier attempt may be committed in
        part or in whole, or its stalled task may be committing it at this moment.
        """

    def abort() -> None:
        """Discard whatever earlier attempts have written and not committed."""

    def finish() -> None:
        """The run has finished, so no batch will be committed again: discard any record of them.

        This comes just before `cleanup`. After a crash at that moment, it never comes.
        """
