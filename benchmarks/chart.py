"""An SVG of how many times better txstorm is than each peer that has a floor."""

from collections.abc import Iterator, Sequence
from html import escape
from math import log
from statistics import median

from report import Line, rounded

WIDTH, LEFT, RIGHT, TOP, STEP = 860, 400, 800, 34, 38
TICKS = 0.25, 0.5, 1, 2, 5, 10, 25, 50, 100
# The background is the page's, so each of these must stand out from white and from black.
INK, AHEAD, BEHIND = "#78818c", "#2f81f7", "#d9730d"


def chart(lines: Sequence[Line]) -> str:
    shown = [line for line in lines if line.ratios and line.target and not line.terms.against]
    bottom = TOP + STEP * len(shown)
    parts = [_text(_x(1), 16, "How many times better txstorm is (log scale)", "start", 13)]
    for tick in TICKS:
        parts.append(_rule(_x(tick), TOP - 6, bottom, f'opacity="{1 if tick == 1 else 0.25}"'))
        parts.append(_text(_x(tick), bottom + 16, f"{tick:g}x", "middle", 12))
    for index, line in enumerate(shown):
        parts += _bar(line, TOP + STEP * (index + 0.5))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}" '
        f'font-family="sans-serif" fill="{INK}">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _bar(line: Line, y: float) -> Iterator[str]:
    ratio = median(line.ratios)
    better = 1 / ratio if line.terms.less_is_better else ratio
    start, end = sorted([_x(1), _x(better)])
    yield _text(LEFT - 10, y - 2, line.terms.title, "end", 13)
    against = f"against {line.peer}" if line.contender == line.peer else line.label
    yield _text(LEFT - 10, y + 12, against, "end", 11)
    yield (
        f'<rect x="{start:.0f}" y="{y - 9:.0f}" width="{max(end - start, 2):.0f}" height="18" '
        f'fill="{AHEAD if better >= 1 else BEHIND}"/>'
    )
    yield _text(end + 6, y + 5, f"{rounded(better)}x", "start", 13)


def _x(ratio: float) -> float:
    share = log(ratio / TICKS[0]) / log(TICKS[-1] / TICKS[0])
    return LEFT + (RIGHT - LEFT) * min(max(share, 0), 1)


def _rule(x: float, top: float, bottom: float, style: str) -> str:
    return f'<path d="M{x:.0f} {top}V{bottom}" stroke="{INK}" {style}/>'


def _text(x: float, y: float, words: str, anchor: str, size: int) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{escape(words)}</text>'
