"""Seeded English-like text, and the check of what a contender counted in it."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

VOCABULARY = 50_000
LETTERS = "eeeeeettttaaaaooooiiinnnssshhhrrrddllcumwfgypbvk"
PERIOD = 1_000_000  # A longer text repeats after this many words.


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Text:
    content: str
    counts: Counter[str]


@cache
def make_text(words: int, shortest_line: int = 4, longest_line: int = 20) -> Text:
    """A text of that many words, or past `PERIOD`, of the nearest multiple of it."""
    if words > PERIOD:
        once, times = make_text(PERIOD, shortest_line, longest_line), round(words / PERIOD)
        counts = Counter({word: count * times for word, count in once.counts.items()})
        return Text(once.content * times, counts)
    content = "".join(make_lines(words, shortest_line, longest_line))
    return Text(content, Counter(content.split()))


@cache
def make_events(count: int) -> Text:
    """Lines of JSON. Each has ten fields, and a URL that searches for one word."""
    draw, words = random.Random(4), "".join(make_lines(count)).split()
    events = [
        {
            "id": number,
            "time": 1.8e9 + number / 1000,
            "user": f"user{draw.randrange(10_000)}",
            "method": draw.choice(["GET", "POST"]),
            "url": f"/search?q={word}&page={draw.randint(1, 9)}",
            "status": draw.choice([200, 200, 200, 404, 503]),
            "bytes": draw.randrange(100_000),
            "country": draw.choice(["DE", "JP", "US"]),
            "is_cached": draw.random() < 0.5,
            "referrer": None,
        }
        for number, word in enumerate(words)
    ]
    return Text("".join(f"{json.dumps(event)}\n" for event in events), Counter(words))


def make_lines(words: int, shortest_line: int = 4, longest_line: int = 20) -> list[str]:
    draw = random.Random(2)
    vocabulary, weights = _zipf_vocabulary()
    drawn = draw.choices(vocabulary, cum_weights=weights, k=words)
    lines = []
    start = 0
    while start < words:
        end = start + draw.randint(shortest_line, longest_line)
        lines.append(" ".join(drawn[start:end]) + "\n")
        start = end
    return lines


@cache
def _zipf_vocabulary() -> tuple[list[str], list[float]]:
    """The words, of which the commoner are shorter, and their cumulative weights."""
    draw = random.Random(1)
    words: dict[str, None] = {}
    while len(words) < VOCABULARY:
        length = min(len(words).bit_length() // 2, 7) + draw.randint(1, 3)
        words["".join(draw.choices(LETTERS, k=length))] = None
    return list(words), list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))


def check_counts(report: str, expected: Counter[str]) -> None:
    """`report` must have one line for each word: the word, and its count."""
    found = Counter(report.splitlines())
    wanted = Counter(f"{word} {count}" for word, count in expected.items())
    if found != wanted:
        extra, missing = list(found - wanted)[:3], list(wanted - found)[:3]
        raise WrongResult(f"the counts have {extra} and lack {missing}")
