"""Where asyncio, Twisted and the worker meet, on the harnesses' fake clock."""

import asyncio
import itertools
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import pytest
from twisted.internet.defer import Deferred, inlineCallbacks

from support.rig import bolt, source
from txstorm import BatchingBolt
from txstorm.errors import TopologyError
from txstorm.testing import BoltHarness, SpoutHarness

ONE_AT_A_TIME = {"topology.max.spout.pending": 1}
TOGETHER = {"txstorm.queue.min.size": 300}


def hidden_coroutine(*arguments):
    return asyncio.sleep(0)


@inlineCallbacks
def inline(*arguments):
    yield Deferred()


@pytest.mark.parametrize("method", [hidden_coroutine, inline])
@pytest.mark.parametrize("name", ["initialize", "process", "process_batch", "end_of_input"])
def test_a_plain_method_may_not_return_an_awaitable(name, method):
    base = BatchingBolt if name == "process_batch" else bolt(lambda self, tup: None)

    def run():
        harness = BoltHarness(type("Hidden", (base,), {name: method}), ["n"])
        harness.feed([1])
        harness.finish()

    with pytest.raises(TopologyError, match=f"{name} returned a (coroutine|Deferred)"):
        run()


def test_nor_may_a_plain_next_tuple():
    with pytest.raises(TopologyError, match="next_tuple returned a coroutine"):
        SpoutHarness(source([], next_tuple=hidden_coroutine)).pull()


def test_no_tuple_is_acked_for_an_awaitable():
    with BoltHarness(bolt(hidden_coroutine, exit_on_exception=False), ["n"]) as harness:
        harness.feed([1], [2])
        assert harness.failed() == [(1,), (2,)]


def test_awaiting_a_cancelled_task_fails_only_that_tuple():
    async def process(self, tup):
        task = asyncio.create_task(asyncio.sleep(1))
        task.cancel()
        await task

    with BoltHarness(bolt(process, exit_on_exception=False), ["n"]) as harness:
        harness.feed([1])
        assert harness.failed() == [(1,)]


@pytest.mark.parametrize("blocking", [False, True])
def test_the_harness_works_inside_a_running_loop(blocking):
    async def process(self, tup):
        await asyncio.sleep(3600)

    async def cell():
        own = asyncio.get_running_loop(), asyncio.current_task()
        with BoltHarness(bolt(process), ["n"], blocking=blocking) as harness:
            harness.feed([1])
            await asyncio.sleep(0)  # Its own loop still turns, between the harness's calls.
            assert harness.acked() == []
            harness.advance(3600)
            assert harness.acked() == [(1,)]
            harness.finish()  # This task holds the bolt, and is not taken for one of the bolt's.
        return own == (asyncio.get_running_loop(), asyncio.current_task())

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        assert runner.run(cell())


def test_a_task_that_raises_ends_the_worker():
    async def stray():
        raise KeyError("stray")

    async def process(self, tup):
        asyncio.create_task(stray())  # noqa: RUF006

    with pytest.raises(KeyError, match="stray"):
        BoltHarness(bolt(process), ["n"]).feed([1])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: asyncio.gather(Deferred()), "asFuture"),
        (lambda: Deferred.fromCoroutine(asyncio.sleep(1)), "fromFuture"),
    ],
)
def test_mixing_the_two_wrongly_names_the_fix(mistake, advice):
    async def process(self, tup):
        await mistake()

    with pytest.raises(RuntimeError, match=advice):
        BoltHarness(bolt(process), ["n"]).feed([1])


@pytest.mark.parametrize(("reads", "expected"), [(1, "read"), (2, "timed out")])
def test_a_timeout_does_not_discard_what_a_held_call_has_read(reads, expected):
    async def next_tuple(self):
        self.emit(["first"], tup_id=1)
        try:
            async with asyncio.timeout(2):
                for _ in range(reads):
                    await asyncio.sleep(1)
            await asyncio.sleep(1)
            self.emit(["read"])
        except TimeoutError:
            self.emit(["timed out"])

    with SpoutHarness(source([], next_tuple=next_tuple), ONE_AT_A_TIME) as harness:
        harness.pull()
        harness.advance(5)
        assert harness.emitted() == [("first",)]
        harness.ack()
        harness.advance(5)
        assert harness.emitted() == [("first",), (expected,)]


def test_ack_may_share_a_lock_with_a_held_next_tuple():
    lock, acked = asyncio.Lock(), []

    async def next_tuple(self):
        for n in itertools.count():
            self.emit([n], tup_id=n)
            async with lock:
                await asyncio.sleep(1)

    async def ack(self, n):
        async with lock:
            acked.append(n)

    with SpoutHarness(source([], next_tuple=next_tuple, ack=ack), ONE_AT_A_TIME) as harness:
        harness.pull()
        harness.advance(2)
        harness.ack()
        assert (acked, harness.emitted()) == ([0], [(0,), (1,)])


def test_calls_that_never_wait_share_tasks_and_all_start_in_order():
    started, tasks = [], {}

    async def process(self, tup):
        n = tup.values.n
        started.append(n)
        tasks[n] = asyncio.current_task().get_name()
        if n % 50 == 49:
            await asyncio.sleep(1)
        assert asyncio.current_task().get_name() == tasks[n]
        self.emit([n])

    with BoltHarness(bolt(process), ["n"], conf=TOGETHER) as harness:
        harness.feed(*([n] for n in range(300)))
        harness.advance(2)
        assert sorted(harness.emitted()) == sorted(harness.acked()) == [(n,) for n in range(300)]
    assert started == list(range(300))
    assert len({tasks[n] for n in range(49, 300, 50)}) == 6
    assert len(set(tasks.values())) < 20


@pytest.mark.parametrize("leftover", ["a variable", "a cancellation", "a watchdog", "a timeout"])
def test_a_call_that_never_waits_leaves_nothing_for_the_next(leftover):
    variable, found = ContextVar("variable", default=None), []

    async def process(self, tup):
        if tup.values.n % 2:
            await asyncio.sleep(1)
            found.append(variable.get())
        elif leftover == "a variable":
            variable.set(tup.values.n)
        elif leftover == "a cancellation":
            asyncio.current_task().cancel()
        elif leftover == "a watchdog":
            asyncio.get_running_loop().call_later(0.5, asyncio.current_task().cancel)
        else:
            async with asyncio.timeout(0):
                pass

    with BoltHarness(bolt(process), ["n"], conf=TOGETHER) as harness:
        harness.feed(*([n] for n in range(6)))
        harness.advance(2)
        assert (len(harness.acked()), found) == (6, [None] * 3)


@pytest.mark.parametrize("mapping", [dict, WeakKeyDictionary])
def test_what_a_call_keeps_under_its_task_is_its_own(mapping):
    sessions = mapping()

    async def process(self, tup):
        self.emit([sessions.setdefault(asyncio.current_task(), tup.values.n)])

    with BoltHarness(bolt(process), ["n"], conf=TOGETHER) as harness:
        harness.feed([0], [1], [2])
        assert harness.emitted() == [(0,), (1,), (2,)]


def test_the_end_of_a_calls_task_does_not_wait_for_the_next_call():
    ended = []

    async def process(self, tup):
        if tup.values.n:
            await asyncio.sleep(tup.values.n)
        else:
            asyncio.current_task().add_done_callback(ended.append)

    with BoltHarness(bolt(process), ["n"], conf=TOGETHER) as harness:
        harness.feed([0], [60])
        assert len(ended) == 1


def test_a_timeout_that_is_set_before_the_first_wait_ends_only_its_own_call():
    async def process(self, tup):
        async with asyncio.timeout(1):
            if tup.values.n:
                await asyncio.sleep(tup.values.n)

    with BoltHarness(bolt(process, exit_on_exception=False), ["n"], conf=TOGETHER) as harness:
        harness.feed([0], [5], [0], [0.5])
        harness.advance(10)
        assert (harness.acked(), harness.failed()) == ([(0,), (0,), (0.5,)], [(5,)])
