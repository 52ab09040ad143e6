"""The kit passes a sound source and sink, and catches each flaw that is put into them."""

import time
import unittest

import pytest

from txstorm.connectors import Sink, Source
from txstorm.errors import CheckpointError
from txstorm.testing import SinkConformance, SourceConformance
from txstorm.testing.connectors import source as source_cases


class Reader:
    size = 0

    def __init__(self, source, name, position):
        self.source, self.name, self.flaw = source, name, source.flaw
        self.records = source.data[name]
        self.first = self.next = position or 0
        if position is None and self.flaw == "starts at the end":
            self.next = len(self.records)
        if self.next > len(self.records) and self.flaw != "ignores a loss":
            raise CheckpointError("the records are gone")

    @property
    def position(self):
        if self.flaw == "reads ahead":
            return len(self.records)
        if self.flaw == "has no position before a row" and self.next == self.first:
            return None
        if self.flaw == "has an object as its position":
            return self
        return max(self.next - 1, 0) if self.flaw == "is off by one" else self.next

    @property
    def lag(self):
        return len(self.records) - (0 if self.flaw == "always lags" else self.next)

    @property
    def is_finished(self):
        may_finish = self.source.is_finite or self.flaw == "finishes in a lull"
        return may_finish and self.flaw != "never finishes" and self.next >= len(self.records)

    def next_batch(self, limit):
        records = self.records[self.next :][: None if self.flaw == "ignores the limit" else limit]
        self.start, self.next = self.next, self.next + len(records)
        if not records and self.flaw == "waits for input":
            time.sleep(0.02)
        if None in records and self.flaw != "drops bad records":
            self.source.reject(self.name, None, "it is nothing")
        rows = list(filter(None, records))
        return rows[::-1] if self.flaw == "reverses" else rows

    def locate(self, index):
        return f"{self.name}, {index + (0 if self.flaw == 'locates in the batch' else self.start)}"

    def commit(self, position):
        if self.flaw == "commits all that it has read":
            self.records[: self.next] = [None] * self.next

    def close(self):
        pass


class Lists(Source):
    outputs = ["number", "text"]
    data = flaw = None

    def partitions(self):
        if self.flaw == "lists in any order":
            first = next(iter(self.data))
            self.data[first] = self.data.pop(first)
        return list(self.data)

    def open(self, partition, position):
        return Reader(self, partition, position)


def source_kit(flaw, finite):
    class Kit(SourceConformance):
        is_finite, patience = finite, 0.02

        def make_source(self, partitions):
            self.data = {str(n): [] for n in range(partitions)}
            return Lists.spec(data=self.data, flaw=flaw, is_finite=finite)

        def add(self, partition, rows):
            self.data[str(partition)] += rows

        def add_bad(self, partition):
            self.add(partition, [None])

        def lose(self, partition):
            self.data[str(partition)].clear()

    return Kit


class Table(Sink):
    """Batches wait in `staged`, and are committed by being moved to `shown`."""

    staged = shown = flaw = None

    def open(self, context):
        self.context, self.rows, self.count, self.seen = context, [], 0, set()
        is_refused = context.is_new_run and not context.is_fresh and self.shown
        if is_refused and self.flaw != "adds to an earlier run":
            raise CheckpointError("there are rows: give --fresh")

    def write(self, rows):
        if self.flaw == "shows rows at once":
            self.shown += rows
        else:
            self.rows += rows

    def prepare(self, is_last):
        if not self.rows and self.flaw != "makes empty batches":
            return None
        self.count += 1
        attempt = 0 if self.flaw == "reuses names" else self.context.attempt
        name = attempt, self.context.task_index, self.count
        self.staged[name], self.rows = self.rows, []
        self.seen.add(name)
        return name

    def commit(self, batch_id, batch):
        if self.flaw == "forgets a dead task's batch" and batch not in self.seen:
            return
        if self.flaw == "knows only its own index" and batch_id.writer != self.context.task_index:
            return
        if self.flaw == "commits later rows":
            self.shown += self.rows
        rows = self.staged.get(batch, [])
        if self.flaw != "commits twice":
            self.staged.pop(batch, None)
        if self.flaw != "skips equal rows" or rows != self.shown:
            self.shown += rows

    def abort(self):
        for name in list(self.staged):
            if name[0] < self.context.attempt or self.flaw == "aborts later attempts":
                rows = self.staged.pop(name)
                if self.flaw == "shows what it should abort":
                    self.shown += rows


def sink_kit(flaw):
    class Kit(SinkConformance):
        patience = 0.02

        def make_sink(self):
            self.shown = []
            return Table.spec(staged={}, shown=self.shown, flaw=flaw)

        def visible(self):
            return self.shown

    return Kit


def failures(kit, *cases):
    names = [f"test_{case}" for case in cases] or unittest.TestLoader().getTestCaseNames(kit)
    result = unittest.TestSuite(map(kit, names)).run(unittest.TestResult())
    assert result.testsRun == len(names) > 0
    assert not result.errors, result.errors[0][1]
    return "".join(text for _, text in result.failures)


@pytest.mark.parametrize("kit", [source_kit(None, True), source_kit(None, False), sink_kit(None)])
def test_a_sound_connector_passes(kit):
    assert not failures(kit)


@pytest.mark.parametrize(
    ("flaw", "case", "message"),
    [
        ("reads ahead", "a_position_follows_the_last_row", "1 row missing"),
        ("is off by one", "a_position_follows_the_last_row", "not due"),
        ("has no position before a row", "a_position_is_kept_until_a_row_is_read", "not due"),
        ("has an object as its position", "a_position_follows_the_last_row", "cannot hold"),
        ("ignores the limit", "rows_come_in_order_within_the_limit", "gave 3000 rows"),
        ("reverses", "rows_come_in_order_within_the_limit", "out of order"),
        ("never finishes", "an_empty_partition_gives_nothing", "did not finish"),
        ("always lags", "lag_falls_to_zero", "the lag is 10"),
        ("locates in the batch", "each_row_has_its_own_location", "other text for each"),
        ("commits all that it has read", "rows_after_a_committed_position_come_again", "missing"),
        ("lists in any order", "every_task_lists_the_same_partitions", "steady names"),
        ("drops bad records", "a_bad_record_is_rejected_once", "rejected once"),
        ("ignores a loss", "lost_records_are_refused", "no CheckpointError"),
        ("starts at the end", "partitions_are_read_apart", "missing"),
    ],
)
def test_a_flawed_source_is_caught(flaw, case, message):
    assert message in failures(source_kit(flaw, True), case)


@pytest.mark.parametrize(
    ("flaw", "case", "message"),
    [
        ("finishes in a lull", "later_rows_are_read", "more rows could come"),
        ("waits for input", "a_reader_does_not_wait_for_input", "checkpoints wait"),
    ],
)
def test_a_flawed_endless_source_is_caught(flaw, case, message, monkeypatch):
    monkeypatch.setattr(source_cases, "_MOMENT_SECS", 0.01)
    assert message in failures(source_kit(flaw, False), case)


@pytest.mark.parametrize(
    ("flaw", "case", "message"),
    [
        ("shows rows at once", "rows_are_hidden_until_they_are_committed", "after write"),
        ("commits later rows", "a_commit_shows_no_later_rows", "10 rows not due"),
        ("makes empty batches", "no_rows_make_no_batch", "must give None"),
        ("commits twice", "a_batch_is_committed_only_once", "10 rows repeated"),
        ("forgets a dead task's batch", "a_crash_before_commit_loses_nothing", "missing"),
        ("shows what it should abort", "a_batch_in_no_checkpoint_is_discarded", "not due"),
        ("knows only its own index", "the_number_of_tasks_may_change", "par=4, 6 rows missing"),
        ("skips equal rows", "equal_batches_both_count", "missing"),
        ("reuses names", "a_stalled_task_writes_on", "not due"),
        ("aborts later attempts", "a_stalled_task_recovers_late", "missing"),
        ("adds to an earlier run", "a_new_run_is_refused_until_it_is_fresh", "was let in"),
    ],
)
def test_a_flawed_sink_is_caught(flaw, case, message):
    assert message in failures(sink_kit(flaw), case)


def test_a_subclass_gets_only_the_cases_that_it_has_the_means_for():
    plain = type("Plain", (SourceConformance,), {})
    assert hasattr(plain, "test_lag_falls_to_zero")
    assert not hasattr(plain, "test_lost_records_are_refused")
    assert not hasattr(plain, "test_later_rows_are_read")
    assert not unittest.TestLoader().getTestCaseNames(SourceConformance)
