"""The cases that a source must pass."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar

from zope.interface.verify import verifyObject

from txstorm.connectors.interfaces import IPartitionReader, ISource
from txstorm.errors import CheckpointError
from txstorm.testing.connectors.base import ConnectorConformance, Row, needs, rows, stored
from txstorm.topology.specs import ComponentSpec

__tracebackhide__ = True

_MOMENT_SECS = 1.0
_QUIET_CALLS = 3


class _Rejects(list[tuple[str, Any, str]]):
    def reject(self, where: str, record: Any, cause: str) -> None:
        self.append((where, stored(record), cause))


class SourceConformance(ConnectorConformance):
    """Subclass this, and write `make_source` and `add`, to get one test for each case.

    A row is a whole number and some text, in the fields "number" and "text".
    """

    is_finite: ClassVar[bool] = True
    """Set it to False for an endless source, which gets more cases."""

    _spec: ComponentSpec
    _readers: list[Any]

    def make_source(self, partitions: int) -> ComponentSpec:
        """Set up new input with that many empty partitions, and return its source's spec."""
        raise NotImplementedError(f"{type(self).__name__} needs a make_source method")

    def add(self, partition: int, rows: Sequence[Row]) -> None:
        """Append rows to the partition that the source lists at that index."""
        raise NotImplementedError(f"{type(self).__name__} needs an add method")

    def add_bad(self, partition: int) -> None:
        """Optional: append a record that the source must reject."""

    def lose(self, partition: int) -> None:
        """Optional: destroy all of the partition's records."""

    def _given(self, *partitions: Sequence[Row]) -> None:
        self._spec = self.make_source(len(partitions))
        for index, some in enumerate(partitions):
            if some:
                self.add(index, some)

    def _start(self) -> Any:
        """A new task, as after a crash."""
        source = self._start_task(self._spec)
        source._reading = self._rejects = _Rejects()
        self._names = list(source.partitions())
        self._source, self._readers = source, []
        self.addCleanup(_close_all, self._readers)
        return source

    def _open(self, position: Any = None, index: int = 0) -> Any:
        self._readers.append(self._source.open(self._names[index], stored(position)))
        return self._readers[-1]

    def _reopen(self, position: Any = None) -> Any:
        self._start().is_resumed = position is not None
        return self._open(position)

    def _read(self, reader: Any, due: Sequence[Row], when: str, limit: int = 1000) -> None:
        """The reader's next rows must be those that are `due`."""
        seen: list[tuple[Any, ...]] = []

        def has_all() -> bool:
            while len(seen) < len(due) and not reader.is_finished:
                if not (batch := self._next_batch(reader, min(limit, len(due) - len(seen)))):
                    return bool(reader.is_finished)
                seen.extend(batch)
            return True

        self._wait_until(has_all)
        self._compare(seen, due, when)
        if seen != list(due):
            self.fail(f"{when}, the rows came out of order")

    def _next_batch(self, reader: Any, limit: int) -> list[tuple[Any, ...]]:
        batch = list(map(tuple, reader.next_batch(limit)))
        if len(batch) > limit:
            self.fail(f"next_batch({limit}) gave {len(batch)} rows")
        return batch

    def _expect_no_more(self, reader: Any, when: str) -> None:
        def has_ended() -> bool:
            if not reader.is_finished:
                self._compare(self._next_batch(reader, 1000), [], when)
            return bool(reader.is_finished)

        if self.is_finite:
            self._wait_until(has_ended)
            if not reader.is_finished:
                self.fail(f"{when}, the partition did not finish")
        elif any(has_ended() for _ in range(_QUIET_CALLS)):
            self.fail(f"{when}, the partition finished, though more rows could come")

    def case_provides_the_interfaces(self) -> None:
        self._given(rows(0, 1))
        verifyObject(IPartitionReader, self._reopen(), tentative=True)
        verifyObject(ISource, self._source)
        if self._source.is_finite != self.is_finite:
            self.fail(f"set {type(self).__name__}.is_finite to match the source's")

    def case_identity_is_steady_text(self) -> None:
        self._given(rows(0, 1))
        first, second = (self._start().identify() for _ in range(2))
        if first != second or not all(type(text) is str for text in [*first, *first.values()]):
            self.fail(f"identify must give the same dict of text each time: {first}, {second}")

    def case_every_task_lists_the_same_partitions(self) -> None:
        self._given(rows(0, 1), rows(1, 2), rows(2, 3))
        first, second = (list(self._start().partitions()) for _ in range(2))
        if first != second or len(set(first)) != 3 or {*map(type, first)} != {str}:
            self.fail(f"three partitions need three steady names: {first}, then {second}")

    def case_partitions_are_read_apart(self) -> None:
        self._given(rows(0, 10), rows(10, 20), rows(20, 30))
        self._start()
        readers = [self._open(index=index) for index in range(3)]
        for start in 0, 10, 20, 5, 15, 25:
            self._read(readers[start // 10], rows(start, start + 5), "with three open at once")

    def case_rows_come_in_order_within_the_limit(self) -> None:
        self._given(rows(0, 3000))
        reader = self._reopen()
        self._read(reader, rows(0, 3), "one at a time", limit=1)
        self._read(reader, rows(3, 3000), "in batches")
        self._expect_no_more(reader, "after the last row")

    def case_an_empty_partition_gives_nothing(self) -> None:
        self._given([])
        self._expect_no_more(self._reopen(), "with no rows")

    def case_a_position_follows_the_last_row(self) -> None:
        """Not the last record that the reader has fetched ahead."""
        self._given(rows(0, 3000))
        position, done = self._reopen().position, 0
        for stop in 1, 2, 1500, 2999, 3000:
            reader = self._reopen(position)
            self._read(reader, rows(done, stop), f"from the position after {done} rows")
            position, done = reader.position, stop
        self._expect_no_more(self._reopen(position), "from the position at the end")

    def case_a_position_is_kept_until_a_row_is_read(self) -> None:
        self._given(rows(0, 10))
        reader = self._reopen()
        self._read(reader, rows(0, 4), "from the start")
        position = self._reopen(reader.position).position
        self._read(self._reopen(position), rows(4, 10), "after two crashes with no rows between")

    def case_rows_after_a_committed_position_come_again(self) -> None:
        self._given(rows(0, 20))
        reader = self._reopen()
        self._read(reader, rows(0, 5), "from the start")
        position = stored(reader.position)
        self._read(reader, rows(5, 15), "after a checkpoint")
        reader.commit(position)
        self._read(self._reopen(position), rows(5, 20), "after a crash")

    def case_a_stalled_reader_takes_nothing_from_a_new_one(self) -> None:
        self._given(rows(0, 20))
        stalled = self._reopen()
        self._read(stalled, rows(0, 5), "from the start")
        reader = self._reopen(stalled.position)
        self._read(reader, rows(5, 10), "in the next attempt")
        stalled.next_batch(5)
        self._read(reader, rows(10, 20), "after the last attempt's reader woke")

    def case_each_row_has_its_own_location(self) -> None:
        self._given(rows(0, 6))
        reader = self._reopen()
        places: list[str] = []

        def has_all() -> bool:
            places.extend(map(reader.locate, range(len(reader.next_batch(3)))))
            return len(places) >= 6

        self._wait_until(has_all)
        if len(set(places)) != 6 or {*map(type, places)} != {str}:
            self.fail(f"locate must give other text for each of six rows: {places}")

    def case_lag_falls_to_zero(self) -> None:
        self._given(rows(0, 10))
        reader = self._reopen()
        self._read(reader, rows(0, 5), "from the start")
        if reader.lag < 0 or (reader.size and reader.lag > reader.size):
            self.fail(f"the lag is {reader.lag}, of a size of {reader.size}")
        self._read(reader, rows(5, 10), "from the middle")
        self._expect_no_more(reader, "after the last row")
        if reader.lag:
            self.fail(f"after the last row, the lag is {reader.lag}")

    @needs(lambda cls: not cls.is_finite)
    def case_a_reader_does_not_wait_for_input(self) -> None:
        self._given(rows(0, 1))
        reader = self._reopen()
        self._read(reader, rows(0, 1), "from the start")
        began = time.monotonic()
        reader.next_batch(1000)
        if (took := time.monotonic() - began) > _MOMENT_SECS:
            self.fail(f"with no input, next_batch took {took:.1f} s, and checkpoints wait for it")

    @needs(lambda cls: not cls.is_finite)
    def case_later_rows_are_read(self) -> None:
        self._given([])
        reader = self._reopen()
        for start in 0, 5:
            self._expect_no_more(reader, "before more were added")
            self.add(0, rows(start, start + 5))
            self._read(reader, rows(start, start + 5), "after more were added")

    @needs(lambda cls: not cls.is_finite)
    def case_rows_that_came_during_a_crash_are_read(self) -> None:
        self._given([])
        reader = self._reopen()
        for start in 0, 5:
            self._expect_no_more(reader, "before more were added")
            position = stored(reader.position)
            self.add(0, rows(start, start + 5))
            reader = self._reopen(position)
            self._read(reader, rows(start, start + 5), "after the crash")

    @needs(lambda cls: cls.add_bad is not SourceConformance.add_bad)
    def case_a_bad_record_is_rejected_once(self) -> None:
        self._given(rows(0, 3))
        self.add_bad(0)
        self.add(0, rows(3, 9))
        reader = self._reopen()
        self._read(reader, rows(0, 6), "around a bad record")
        rejects = self._rejects
        self._read(self._reopen(reader.position), rows(6, 9), "after a crash")
        rejects += self._rejects
        if len(rejects) != 1 or not (rejects[0][0] and rejects[0][2]):
            self.fail(f"one bad record must be rejected once, with a place and a cause: {rejects}")

    @needs(lambda cls: cls.lose is not SourceConformance.lose)
    def case_lost_records_are_refused(self) -> None:
        self._given(rows(0, 10))
        reader = self._reopen()
        self._read(reader, rows(0, 5), "from the start")
        position, name = stored(reader.position), self._names[0]
        self.lose(0)
        try:
            self._readers.append(reader := self._source.open(name, position))
            self._wait_until(lambda: bool(reader.is_finished or reader.next_batch(1000)))
        except CheckpointError:
            return
        self.fail("records after the position are gone, and no CheckpointError said so")


def _close_all(readers: list[Any]) -> None:
    for reader in readers:
        reader.close()
