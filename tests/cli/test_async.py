"""Async components in real workers, with asyncio and Twisted together."""

import pytest

from support.processes import free_ports

pytestmark = pytest.mark.large

JOB = """
    import asyncio
    from twisted.internet import defer, reactor, task

    class Numbers(ReliableSpout):
        outputs = ["n"]

        async def next_tuple(self):
            for n in range(3000):
                self.emit([n], tup_id=n)
                await {pause}
            self.finish()

    class Mixed(Bolt):
        outputs = ["n"]
        concurrency = 1000

        async def process(self, tup):
            await asyncio.sleep(0.01)
            n = await task.deferLater(reactor, 0.01, lambda: tup.values.n)
            try:
                await task.deferLater(reactor, 0, lambda: 1 / 0)
            except ZeroDivisionError:
                await asyncio.gather(self.send(n), asyncio.to_thread(self.emit, [n]))
            if n == 0:
                never = defer.Deferred(lambda _: print("cancelled"))
                try:
                    async with asyncio.timeout(0.01):
                        await never
                except TimeoutError:
                    print("timed out")

        async def send(self, n):
            self.emit([n])

    class Sum(Bolt):
        total, failed = 0, False

        def process(self, tup):
            if tup.values.n == 7 and not self.failed:
                self.failed = True
                return self.fail(tup)
            self.total += tup.values.n

        def end_of_input(self):
            print(self.total)

    class Job(Topology):
        numbers = Numbers.spec()
        mixed = Mixed.spec(inputs=numbers)
        total = Sum.spec(inputs=mixed)
"""


def test_one_call_awaits_both_kinds_and_its_tasks_emits_are_anchored(shell):
    job = shell.topology(JOB.format(pause="asyncio.sleep(0)"))
    run = shell.run("txstorm", "run", job, "--workers", 2)
    assert (run.status, "after 1 replay" in run.err) == (3, True), run.err
    # Of 7's two copies one is failed, and the replay makes two more.
    assert sorted(run.out.splitlines()) == [str(2 * sum(range(3000)) + 7), "cancelled", "timed out"]
    assert "Unhandled" not in run.err


def test_asyncio_under_the_default_reactor_names_the_fix(shell):
    job = shell.topology(JOB.format(pause="task.deferLater(reactor, 0)"))
    shell.assign(job, [port := free_ports(1)[0]])
    worker = shell.worker(job, port).wait()
    assert worker.status == 1
    assert "twistd --reactor=asyncio" in worker.out
