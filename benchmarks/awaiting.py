"""One task of a bolt that awaits a 100 ms call, beside asyncio alone making the same calls."""

import asyncio
import subprocess
import sys
import time

from corpus import WrongResult

from txstorm import Bolt, ReliableSpout, Topology

CALL_SECONDS = 0.1
CONCURRENCY = 2000
TUPLES = 40_000
WARM_UP = 10_000


class Numbers(ReliableSpout):
    outputs = ["n"]
    n = 0

    def next_tuple(self):
        self.n += 1
        self.emit([self.n], tup_id=self.n)
        if self.n == TUPLES:
            self.finish()


class Call(Bolt):
    concurrency = CONCURRENCY
    done = 0

    async def process(self, tup):
        await asyncio.sleep(CALL_SECONDS)
        self.done += 1
        if self.done == WARM_UP:
            self.began = time.monotonic()

    def end_of_input(self):
        print((self.done - WARM_UP) / (time.monotonic() - self.began), self.done)


class Awaiting(Topology):
    numbers = Numbers.spec()
    call = Call.spec(inputs=[numbers])


def time_txstorm() -> float:
    command = [sys.executable, "-P", "-m", "txstorm", "run", __file__]
    rate, done = subprocess.run(command, capture_output=True, check=True).stdout.split()
    if int(done) != TUPLES:
        raise WrongResult(f"{int(done)} of {TUPLES} calls were made")
    return float(rate)


async def time_asyncio() -> float:
    async def keep_calling():
        for _ in range(TUPLES // CONCURRENCY):
            await asyncio.sleep(CALL_SECONDS)

    began = time.monotonic()
    await asyncio.gather(*(keep_calling() for _ in range(CONCURRENCY)))
    return TUPLES / (time.monotonic() - began)
