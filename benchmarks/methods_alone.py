"""The example's two `process` methods with nothing around them, which bounds any worker's speed."""

import time
from collections import deque, namedtuple
from types import SimpleNamespace

from contenders.wordcount import Count, Split
from corpus import check_counts, make_text

WORDS = 1_000_000
LINES_AT_ONCE = 50  # So that their words stay in the processor's cache.

Line, Word = namedtuple("Line", "line"), namedtuple("Word", "word")


def words_per_cpu_second() -> float:
    text, emitted = make_text(WORDS), []
    lines = text.content.splitlines()
    split, count = Split(), Count()
    split.emit = emitted.append
    count.initialize({}, None)
    seconds = 0.0
    for start in range(0, len(lines), LINES_AT_ONCE):
        seconds += _time(split.process, map(Line, lines[start : start + LINES_AT_ONCE]))
        seconds += _time(count.process, map(Word._make, emitted))
        emitted.clear()
    check_counts("".join(f"{word} {n}\n" for word, n in count.counts.items()), text.counts)
    return WORDS / seconds


def _time(process, rows) -> float:
    tuples = [SimpleNamespace(values=row) for row in rows]
    before = time.process_time()
    deque(map(process, tuples), maxlen=0)
    return time.process_time() - before
