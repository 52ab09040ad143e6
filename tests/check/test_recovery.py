"""What `txstorm check` makes of sources, sinks and stateful bolts."""

from collections import Counter

import pytest

from support.checkpoints import Count, ListSink, ListSource, Relay, counting
from support.event_time import Events, Sums, timed_job
from support.rig import source, topology
from txstorm import Bolt, Grouping, IntervalJoin, StatefulBolt, TicklessBatchingBolt
from txstorm.check.drawing import draw_tree
from txstorm.check.fields import find_missing_fields
from txstorm.check.lint import lint
from txstorm.check.recovery import find_doubts
from txstorm.check.timeouts import find_timeouts
from txstorm.connectors import Sink, Source
from txstorm.connectors.files import FileSink, FileSource
from txstorm.topology.layout import Layout
from txstorm.topology.specs import specs_of


def chain(*bolts, first=ListSource, conf=None):
    specs = {"first": (last := first.spec())}
    for cls in bolts:
        specs[cls.__name__.lower()] = last = cls.spec(inputs={last: Grouping.GLOBAL})
    return Layout(topology(**specs), conf or {})


class AtTheEnd(StatefulBolt):
    outputs = ["word"]

    def process(self, tup):
        self.state[tup.values.word] = True

    def end_of_input(self):
        self.flush()

    def flush(self):
        self.emit_many([word] for word in self.state)


class Report(Bolt):
    def process(self, tup): ...

    def end_of_input(self): ...


class Slow(TicklessBatchingBolt):
    secs_between_batches = 100

    def process_batch(self, key, tups): ...


def test_a_sound_topology_is_drawn_with_no_complaint():
    job = counting({}, {}, par=1)
    layout = Layout(job, {})
    files = [FileSource.spec(path="in"), FileSink.spec(path="out")]
    assert not [found for spec in [*specs_of(job).values(), *files] for found in lint(spec)]
    assert not [*find_doubts(layout), *find_missing_fields(layout)]
    kinds = "source ListSource", "bolt Relay", "stateful bolt Count", "sink ListSink"
    for line, kind in zip(draw_tree(layout).splitlines(), kinds, strict=True):
        assert f"  {kind}, 1 task" in line


def test_a_sources_tuples_cannot_time_out():
    assert not list(find_timeouts(chain(Slow, conf={"topology.message.timeout.secs": 5})))


@pytest.mark.parametrize(
    ("before", "forgets"),
    [([], True), ([Relay], True), ([Count], True), ([AtTheEnd], False), ([AtTheEnd, Relay], False)],
)
def test_a_bolt_forgets_unless_its_input_comes_at_the_end(before, forgets):
    doubts = [doubt[:32] for doubt in find_doubts(chain(*before, Report))]
    assert doubts == ["'report' seems to gather a resul"] * forgets


def test_an_ordinary_spout_is_in_doubt_only_beside_checkpoints():
    assert not list(find_doubts(chain(Report, first=source([]))))
    (doubt,) = find_doubts(chain(ListSink, first=source([])))
    assert "'first' is an ordinary spout" in doubt


class Hoarder(StatefulBolt):
    outputs = ["n"]

    def initialize(self, conf, context):
        self.seen, self.client = 0, conf["client"]
        self.words = []
        self.counts = Counter()
        self.cache = {}
        self.longest = ""

    def process(self, tup):
        word = tup.values.word
        self.seen += 1  # Nothing that is emitted depends on it.
        self.words.append(word)
        self.counts[word] += 1
        self.longest = max(self.longest, word, key=len)
        self.cache[word] = self.client.update(word)
        self.state[word] += 1

    def end_of_input(self):
        self.emit([(self.words, self.counts, self.longest, self.cache, self.client, self.state)])


def test_a_stateful_bolts_results_belong_in_its_state():
    names = [doubt.split()[5] for doubt in find_doubts(chain(Hoarder))]
    assert names == ["self.counts,", "self.longest,", "self.words,"]


class Unopened(Source):
    def partitions(self): ...


class Uncommitted(Sink):
    def write(self, rows): ...

    def prepare(self, is_last): ...

    def comit(self, batch_id, batch): ...


class Forgetful(StatefulBolt):
    state_tll = 5

    def process(self, tup):
        self.set_timer("key", 1)

    def process_timers(self, key, at): ...

    def migrates(self, key, value, version): ...


@pytest.mark.parametrize(
    ("cls", "mistakes"),
    [
        (Unopened, ["Unopened has no open method: write one"]),
        (Uncommitted, ["Uncommitted has no commit method: rename comit"]),
        (
            Forgetful,
            [
                "Forgetful has no process_timer method: rename process_timers",
                "nothing uses Forgetful.migrates: did you mean migrate?",
                "nothing uses Forgetful.state_tll: did you mean state_ttl?",
            ],
        ),
    ],
)
def test_missing_and_misspelt_methods(cls, mistakes):
    assert list(lint(cls.spec())) == mistakes


class Misread(Sums):
    def add(self, total, tup):
        return tup.values.amuont

    def process_erly(self, key, window, total): ...


class Pairs(IntervalJoin):
    outputs = ["n"]
    time = "ts"
    between = (0, 5)

    def process_match(self, key, sale, total):
        self.emit([sale.amount + total.total + total.amount])


def test_windows_and_joins_are_drawn_and_their_reads_checked():
    by_user = Grouping.fields("user")
    events = Events.spec()
    sums = Misread.spec(inputs={events: by_user})
    pairs = type("Pairs", (Pairs,), {"time": ["ts", "start"]})
    job = topology(
        events=events, sums=sums, pairs=pairs.spec(inputs={events: by_user, sums: by_user})
    )
    layout = Layout(job, {})
    assert "windowed bolt Misread, Tumbling(60), 1 task" in draw_tree(layout)
    assert "inner join Pairs, 1 task" in draw_tree(layout)
    in_join, in_window = find_missing_fields(layout)
    assert "Pairs.process_match reads total.amount, but stream 'default' of 'sums'" in in_join
    assert in_window.endswith("did you mean 'amount'?")
    assert [*lint(sums), *lint(Pairs.spec()), *lint(events)] == [
        "nothing uses Misread.process_erly: did you mean process_early?"
    ]
    assert not list(find_doubts(Layout(timed_job(Sums, {}, {}), {})))
