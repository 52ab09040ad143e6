"""One component of examples/wordcount.py as a pystorm subprocess: `pystorm_task.py Split`."""

import atexit
import sys
import time

import pystorm
import wordcount


class Timed:
    """Reports the CPU time from the end of the handshake, so that start-up is not counted."""

    def read_handshake(self):
        handshake = super().read_handshake()
        started = time.process_time()
        atexit.register(lambda: print(time.process_time() - started, file=sys.stderr))
        return handshake


class Lines(Timed, pystorm.ReliableSpout):
    initialize = wordcount.Lines.initialize
    next_tuple = wordcount.Lines.next_tuple


class Split(Timed, pystorm.Bolt):
    process = wordcount.Split.process


class Count(Timed, pystorm.Bolt):
    initialize = wordcount.Count.initialize
    process = wordcount.Count.process

    def process_tick(self, tup):
        wordcount.Count.end_of_input(self)


if __name__ == "__main__":
    {"Lines": Lines, "Split": Split, "Count": Count}[sys.argv[1]]().run()
