"""`on_bytewax.py IDIOM FILE` counts the file's words, and prints each with its count."""

import operator
import sys
from collections import Counter

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSink, run_main

BATCH = 100_000  # Lines. `reduce_final` sums each batch before it touches its keyed state.


def each_word(lines):
    return op.flat_map("split", lines, lambda line: [(word, 1) for word in line.split()])


def each_batch(lines):
    """No Python runs for a word, so this is not the same work."""
    return op.flat_map_batch("split", lines, lambda batch: Counter(" ".join(batch).split()).items())


if __name__ == "__main__":
    idiom, path = sys.argv[1:]
    flow = Dataflow("wordcount")
    lines = op.input("lines", flow, FileSource(path, batch_size=BATCH))
    pairs = {"each_word": each_word, "each_batch": each_batch}[idiom](lines)
    totals = []
    op.output("report", op.reduce_final("count", pairs, operator.add), TestingSink(totals))
    run_main(flow)
    print("".join(f"{word} {count}\n" for word, count in totals), end="")
