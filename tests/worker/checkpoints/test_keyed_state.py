"""What a `StatefulBolt` sees of its state and timers, also across a crash."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from twisted.internet.task import deferLater

from support.checkpoints import Count, ListSink, ListSource, counted, counting, rows_of, words
from txstorm import Grouping, StatefulBolt, Topology
from txstorm.errors import TopologyError
from txstorm.state.checkpoints import Checkpoints
from txstorm.topology.layout import Layout

BY_WORD = Grouping.fields("word")


def job(bolt, data, batches=None, grouping=BY_WORD, par=1, endless=True, **source_options):
    class Job(Topology):
        value_types = getattr(bolt, "value_types", ())
        source = ListSource.spec(data={"p": data}, is_finite=not endless, **source_options)
        keyed = bolt.spec(inputs={source: grouping}, par=par)
        if batches is not None:
            out = ListSink.spec(inputs=[keyed], batches=batches)

    return Job


def stateful(**attributes):
    return type("Keyed", (StatefulBolt,), {"outputs": ["word", "n"], **attributes})


def state_of(rig):
    bolts = [bolt for worker in rig.workers for bolt in worker.group.bolts]
    tasks = [t for bolt in bolts if bolt.component.name == "keyed" for t in bolt.tasks.values()]
    return {key: value for task in tasks for key, value in task.instance.state.items()}


def gather(self, tup):
    self.state.setdefault(tup.values.word, []).append(1)


def test_a_value_that_is_changed_in_place_is_saved(rig):
    data = [["a"]]
    topology = job(stateful(process=gather), data)
    rig.deal(topology).run_for(1.5)
    data += [["a"], ["b"]]
    rig.run_for(1).deal(topology).run_for(0.5)
    assert state_of(rig) == {"a": [1, 1], "b": [1]}


def test_so_is_one_that_is_changed_while_iterating_and_a_deleted_key_stays_deleted(rig):
    def process(self, tup):
        if tup.values.word == "all":
            del self.state["b"]
            for value in self.state.values():
                value.append(2)
        else:
            gather(self, tup)

    data = [["a"], ["b"]]
    topology = job(stateful(process=process), data, grouping=Grouping.GLOBAL)
    rig.deal(topology).run_for(1.5)
    data.append(["all"])
    rig.run_for(1).deal(topology).run_for(0.5)
    assert state_of(rig) == {"a": [1, 2]}


def test_a_checkpoint_holds_only_the_keys_that_were_touched(rig):
    data = [[f"word {n}"] for n in range(5000)]
    rig.deal(job(stateful(process=gather), data)).run_for(1.5)
    data.append(["word 7"])
    first, second = rig.run_for(1).manifest.parts
    assert second.size < 200 < 50_000 < first.size


def test_an_idle_topology_writes_nothing(rig):
    files = set(rig.deal(job(Count, [["a"]], {})).run_for(3.5).store.files)
    assert set(rig.run_for(5).store.files) == files


@pytest.mark.parametrize(
    ("key", "complaint"),
    [
        (["a"], "not hashable"),
        (float("nan"), "equals no other"),
        (("a", float("nan")), "equals no other"),
        (object(), "holds a"),
        ("b", "belongs to another task of 'keyed': use its input's ['word']"),
    ],
)
@pytest.mark.parametrize("use", ["__setitem__", "get"])
def test_a_wrong_key_is_an_error(rig, key, complaint, use):
    bolt = stateful(process=lambda self, tup: getattr(self.state, use)(key, 1))
    rig.deal(job(bolt, [["a"]], par=2)).run_for(0.1)
    assert complaint in rig.log


def test_a_longer_key_is_a_tuple(rig):
    def process(self, tup):
        self.state[tuple(tup.values)] = 1

    rows = [[word, n] for word in "abc" for n in range(3)]
    options = {"grouping": Grouping.fields("word", "n"), "outputs": ["word", "n"]}
    rig.deal(job(stateful(process=process), rows, par=2, **options)).run_for(1.5)
    rig.deal(job(stateful(process=process), rows, par=3, **options), 2).run_for(1)
    assert state_of(rig) == dict.fromkeys(map(tuple, rows), 1)


def test_a_value_that_cannot_be_stored_ends_the_run_at_once_and_names_its_key(rig):
    bolt = stateful(process=lambda self, tup: self.state.update({tup.values.word: Counter()}))
    rig.deal(job(bolt, [["a"]])).run_for(1.5)
    assert "'keyed': the state of the key 'a' holds a collections.Counter" in rig.failures[0]
    assert not rig.manifest.checkpoint


def test_a_shuffled_input_is_refused():
    with pytest.raises(TopologyError, match="one key could reach several tasks"):
        Layout(job(Count, [], grouping=Grouping.SHUFFLE), {})


def test_storms_protocol_is_refused():
    with pytest.raises(TopologyError, match="Storm's protocol cannot pause"):
        Layout(job(Count, []), {"txstorm.storm.protocol": True})


class Reminder(StatefulBolt):
    outputs = ["word", "at"]

    def process(self, tup):
        word = tup.values.word
        self.state[word] = word.upper()
        for at in 3, datetime.fromtimestamp(5, UTC), 4, 3:
            self.set_timer(word, at)
        self.cancel_timer(word, 4)

    def process_timer(self, key, at):
        assert self.current_time() >= at or self.ends_early
        self.emit([self.state[key], at])

    ends_early = False


def test_timers_come_back_after_a_crash_and_fire_once(rig):
    batches = {}
    topology = job(Reminder, [["a"], ["b"]], batches, par=2)
    rig.deal(topology).run_for(2.5)
    assert not batches
    rig.deal(topology, 2).run_for(2)
    assert rows_of(batches) == [("A", 3), ("B", 3)]
    rig.deal(topology).run_for(3)
    assert rows_of(batches) == [("A", 3), ("A", 5), ("B", 3), ("B", 5)]


def test_the_end_of_input_fires_the_timers_that_are_left_but_no_new_ones(rig):
    class Again(Reminder):
        ends_early = True

        def process_timer(self, key, at):
            super().process_timer(key, at)
            self.set_timer(key, at + 10)

        def end_of_input(self):
            self.emit(["end", 0])

    batches = {}
    rig.deal(job(Again, [["a"]], batches, endless=False)).finish()
    assert list(batches.values()) == [[("A", 3), ("A", 5), ("end", 0)]]


def test_a_key_expires_after_its_last_change_and_a_crash_does_not_put_that_off(rig):
    data = [["a"], ["b"]]
    topology = job(stateful(process=gather, state_ttl=4), data)
    rig.deal(topology).run_for(2)
    data.append(["a"])
    rig.run_for(1.5).deal(topology).run_for(0.4)
    assert state_of(rig).keys() == {"a", "b"}
    assert state_of(rig.run_for(0.4)).keys() == {"a"}
    assert not state_of(rig.run_for(2.2))


def test_s8_endless_new_keys_with_a_ttl_keep_memory_and_disk_flat(rig):
    data = [[f"{n:1000}"] for n in range(3000)]
    bolt = stateful(process=gather, state_ttl=2)
    rig.deal(job(bolt, data, allowed=lambda _: int(rig.clock.seconds()) * 50))
    peaks = []
    for _ in range(2):
        sizes = [sum(map(len, rig.run_for(2).store.files.values())) for _ in range(14)]
        peaks.append(max(sizes))
        assert len(state_of(rig)) <= 150
    assert peaks[1] <= 1.2 * peaks[0] < 2_500_000


@pytest.mark.parametrize("method", ["process", "process_many"])
def test_a_failed_call_leaves_no_trace_in_state_or_timers(rig, method):
    calls = Counter()

    def process(self, tup):
        word = tup.values.word
        gather(self, tup)
        self.set_timer(word, 100 + len(self.state[word]))
        self.state.pop("gone", None) if word == "bad" else self.state.setdefault("gone", 0)
        calls[word] += 1
        if word == "bad" or calls[word] == 2:
            raise ValueError(word)

    def process_many(self, tups):
        for tup in tups:
            process(self, tup)

    fired = []
    bolt = stateful(
        **{method: locals()[method]},
        process_timer=lambda self, key, at: fired.append((key, at)),
        retries=3,
        dead_letters=True,
    )

    class Job(job(bolt, [["a"], ["bad"], ["a"]], grouping=Grouping.GLOBAL)):
        pass

    Job.letters = ListSink.spec(inputs=[Job.keyed["dead_letters"]], batches={})
    rig.deal(Job).run_for(3)
    assert state_of(rig) == {"a": [1, 1], "gone": 0}
    rig.run_for(100)
    assert fired == [("a", 101), ("a", 102)]


@pytest.mark.parametrize(("grouping", "overlap"), [(BY_WORD, 3), (Grouping.GLOBAL, 1)])
def test_async_calls_for_one_key_run_one_at_a_time_in_order(rig, grouping, overlap):
    running, most = [], []

    async def change(self, word, item):
        running.append(word)
        most.append(len(running))
        seen = self.state.get(word, ())
        await deferLater(rig.clock, 0.3 if item == 0 else 0.1)
        self.state[word] = (*seen, item)
        running.remove(word)

    async def process(self, tup):
        if tup.values.n == 0:
            self.set_timer(tup.values.word, 0.2)
        await change(self, *tup.values)

    bolt = stateful(process=process, process_timer=lambda self, key, at: change(self, key, "timer"))
    rows = [[word, n] for n in range(4) for word in "abc"]
    topology = job(bolt, rows, grouping=grouping, outputs=["word", "n"])
    rig.deal(topology).run_for(6).deal(topology).run_for(0.5)
    for items in state_of(rig).values():
        assert sorted(items, key=lambda item: item == "timer") == [0, 1, 2, 3, "timer"]
    assert (len(state_of(rig)), max(most)) == (3, overlap)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_list_at_a_time(rig, is_async):
    class Lists(StatefulBolt):
        outputs = Count.outputs
        end_of_input = Count.end_of_input

        def process_many(self, tups):
            for tup in tups:
                Count.process(self, tup)

    class AsyncLists(Lists):
        async def process_many(self, tups):
            await deferLater(rig.clock, 0.01)
            super().process_many(tups)

    data, batches = words(2, 40), {}
    bolt = AsyncLists if is_async else Lists
    rig.deal(counting(data, batches, bolt=bolt, allowed=lambda _: 20), 2).run_for(2)
    rig.deal(counting(data, batches, 3, bolt)).finish()
    assert rows_of(batches) == counted(data)


def test_migration_happens_once(rig):
    data, calls = [["a"], ["a"]], []

    def migrate(self, key, value, version):
        calls.append((key, version))
        return len(value)

    rig.deal(job(stateful(process=gather), data)).run_for(1.5)
    later = job(stateful(process=gather, state_version=2, migrate=migrate), data)
    rig.deal(later).run_for(1.5).deal(later).run_for(0.1)
    assert (state_of(rig), calls) == ({"a": 2}, [("a", 1)])


@dataclass
class Seen:
    times: int


def remember(self, tup):
    self.state[tup.values.word] = Seen(1)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"state_version": 3}, "its state_version has risen from 2. Write its migrate method"),
        ({"state_version": 1}, "its state_version is 1, and was 2"),
        ({"grouping": Grouping.GLOBAL}, "its key is [], and was ['word']"),
        ({"value_types": ()}, "lists no value type named 'Seen'"),
        ({"batches": None}, "'out' does not fit the checkpoint"),
    ],
)
def test_code_that_does_not_fit_is_refused_before_anything_runs(rig, change, complaint):
    def topology(grouping=BY_WORD, batches={}, **attributes):  # noqa: B006
        attributes = {"state_version": 2, "value_types": [Seen], "process": remember} | attributes
        return job(stateful(**attributes), [["a"]], batches, grouping)

    rig.deal(topology()).run_for(1.5)
    started = []
    rig.deal(topology(initialize=lambda *_: started.append(1), **change)).finish()
    assert complaint in rig.failures[0]
    assert not started
    assert state_of(rig.deal(topology()).run_for(0.1)) == {"a": Seen(1)}


def test_only_a_few_manifests_are_kept(rig):
    data = [[str(n)] for n in range(20)]
    rig.deal(job(Count, data, {}, allowed=lambda _: int(rig.clock.seconds()))).run_for(8)
    assert len(Checkpoints(rig.store).numbers()) == 3
