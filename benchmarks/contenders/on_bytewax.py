"""`on_bytewax.py [--recovery] IDIOM FILE` works through the file, and prints the result."""

import gc
import operator
import sys
from collections import Counter
from datetime import timedelta

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import TestingSink, run_main

BATCH = 100_000  # Lines. `reduce_final` sums each batch before it touches its keyed state.


def read(flow, path):
    gc.disable()  # Otherwise it scans each batch's objects again and again.
    return op.input("lines", flow, FileSource(path, batch_size=BATCH))


def each_word(flow, path):
    pairs = op.flat_map(
        "split", read(flow, path), lambda line: [(word, 1) for word in line.split()]
    )
    return op.reduce_final("count", pairs, operator.add)


def each_batch(flow, path):
    """No Python runs for a word, so this is not the same work."""
    lines = read(flow, path)
    pairs = op.flat_map_batch("split", lines, lambda some: Counter(" ".join(some).split()).items())
    return op.reduce_final("count", pairs, operator.add)


def scores(flow, path):
    import numpy as np

    lines = read(flow, path)
    each = op.flat_map_batch("score", lines, lambda some: np.tanh(np.array(some, float)).tolist())
    sums = op.flat_map_batch("sum", each, lambda some: [("sum", sum(some))])
    return op.reduce_final("total", sums, operator.add)


if __name__ == "__main__":
    *options, idiom, path = sys.argv[1:]
    build = {each.__name__: each for each in (each_word, each_batch, scores)}[idiom]
    flow, totals = Dataflow("bench"), []
    op.output("report", build(flow, path), TestingSink(totals))
    if "--recovery" in options:
        init_db_dir(".", 1)
        recovery = RecoveryConfig(".", timedelta(0))
        run_main(flow, epoch_interval=timedelta(seconds=1), recovery_config=recovery)
    else:
        run_main(flow)
    print("".join(f"{key} {total}\n" for key, total in totals), end="")
