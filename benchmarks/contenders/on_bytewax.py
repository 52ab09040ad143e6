"""`on_bytewax.py IDIOM FILE` counts the file's words, and prints each with its count."""

import operator
import sys
from collections import Counter

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSink, run_main

BATCH = 100_000  # Lines. `reduce_final` sums each batch before it touches its keyed state.


def each_word(flow, path):
    lines = op.input("lines", flow, FileSource(path, batch_size=BATCH))
    pairs = op.flat_map("split", lines, lambda line: [(word, 1) for word in line.split()])
    return op.reduce_final("count", pairs, operator.add)


def each_batch(flow, path):
    """No Python runs for a word, so this is not the same work."""
    lines = op.input("lines", flow, FileSource(path, batch_size=BATCH))
    pairs = op.flat_map_batch("split", lines, lambda some: Counter(" ".join(some).split()).items())
    return op.reduce_final("count", pairs, operator.add)


def untuned(flow, path):
    words = op.flat_map("split", op.input("lines", flow, FileSource(path)), str.split)
    return op.count_final("count", words, lambda word: word)


if __name__ == "__main__":
    idiom, path = sys.argv[1:]
    count = {each.__name__: each for each in (each_word, each_batch, untuned)}[idiom]
    flow, totals = Dataflow("wordcount"), []
    op.output("report", count(flow, path), TestingSink(totals))
    run_main(flow)
    print("".join(f"{word} {count}\n" for word, count in totals), end="")
