"""One component of examples/wordcount.py as a pystorm subprocess: `pystorm_task.py Split`."""

import atexit
import sys
import time

import pystorm
from laps import EXAMPLE


class Timed:
    """Reports the CPU time from the end of the handshake, so that start-up is not counted."""

    def read_handshake(self):
        handshake = super().read_handshake()
        started = time.process_time()
        atexit.register(lambda: print(time.process_time() - started, file=sys.stderr))
        return handshake


class Lines(Timed, pystorm.ReliableSpout):
    initialize = EXAMPLE["Lines"].initialize
    next_tuple = EXAMPLE["Lines"].next_tuple


class Split(Timed, pystorm.Bolt):
    process = EXAMPLE["Split"].process


class Count(Timed, pystorm.Bolt):
    initialize = EXAMPLE["Count"].initialize
    process = EXAMPLE["Count"].process

    def process_tick(self, tup):
        EXAMPLE["Count"].end_of_input(self)


if __name__ == "__main__":
    {"Lines": Lines, "Split": Split, "Count": Count}[sys.argv[1]]().run()
