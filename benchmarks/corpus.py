"""Seeded English-like text: lines of 4 to 20 words, drawn from a Zipf vocabulary."""

import random
from itertools import accumulate

VOCABULARY = 50_000
LETTERS = "eeeeeettttaaaaooooiiinnnssshhhrrrddllcumwfgypbvk"


def make_lines(words: int, seed: int = 1) -> list[str]:
    """About `words` words. Commoner words are shorter."""
    draw = random.Random(seed)
    vocabulary: dict[str, None] = {}
    while len(vocabulary) < VOCABULARY:
        length = min(len(vocabulary).bit_length() // 2, 7) + draw.randint(1, 3)
        vocabulary["".join(draw.choices(LETTERS, k=length))] = None
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    text = draw.choices(list(vocabulary), cum_weights=weights, k=words)
    lines = []
    start = 0
    while start < words:
        end = start + draw.randint(4, 20)
        lines.append(" ".join(text[start:end]) + "\n")
        start = end
    return lines
