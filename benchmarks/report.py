"""Medians, ratios and verdicts, and the table of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

OURS = "txstorm"


@dataclass(frozen=True)
class Target:
    floor: float
    aim: float | None = None
    #: For a floor that txstorm has yet to reach: what it has, which must hold meanwhile.
    reached: float | None = None


@dataclass(frozen=True)
class Terms:
    """What a row measures, and what txstorm must reach in it."""

    title: str
    #: For txstorm's ratio to each peer. One that is named for txstorm is for its own figure.
    #: None exempts one of `also_ours` from its peer's.
    targets: Mapping[str, Target | None] = field(default_factory=dict)
    less_is_better: bool = False
    #: Contenders that are txstorm too, each with the peer whose target it must also reach.
    also_ours: Mapping[str, str] = field(default_factory=dict)
    #: If every contender is txstorm: the one that the others are compared with. The targets are
    #: then named for those others.
    against: str | None = None

    def sides(self, contender: str) -> tuple[str, str]:
        """Whose figure is over whose in that contender's ratio."""
        peer = self.also_ours.get(contender, self.against)
        return (contender, peer) if peer else (OURS, contender)


@dataclass(frozen=True)
class Line:
    terms: Terms
    contender: str
    samples: Sequence[float]
    #: txstorm's figure over the peer's, round by round, because a machine's speed drifts.
    ratios: Sequence[float]

    @property
    def peer(self) -> str:
        return self.terms.sides(self.contender)[1]

    @property
    def label(self) -> str:
        is_ours = self.ratios and self.contender != self.peer
        return f"{self.contender}, against {self.peer}" if is_ours else self.contender

    @property
    def target(self) -> Target | None:
        can_be_judged = self.ratios or self.contender == OURS
        targets = self.terms.targets
        return targets.get(self.contender, targets.get(self.peer)) if can_be_judged else None

    @property
    def falls_short(self) -> bool:
        return self.target is not None and self._is_worse_than(self.target.floor)

    @property
    def has_regressed(self) -> bool:
        target = self.target
        return target is not None and self._is_worse_than(target.reached or target.floor)

    def _is_worse_than(self, bound: float) -> bool:
        figure = median(self.ratios or self.samples)
        return figure > bound if self.terms.less_is_better else figure < bound


def compare(terms: Terms, samples: Mapping[str, Sequence[float]]) -> Iterator[Line]:
    for name, figures in samples.items():
        ours, peer = terms.sides(name)
        have_met = ours != peer and ours in samples and peer in samples
        pairs = zip(samples[ours], samples[peer], strict=True) if have_met else ()
        yield Line(terms, name, figures, [top / bottom for top, bottom in pairs])


def table(lines: Sequence[Line]) -> str:
    """Markdown, padded to be read as it is."""
    rows = [["Work", "Contender", "Median (range)", "txstorm's ratio", "Must reach", "Aim"]]
    for before, line in zip([None, *lines], lines, strict=False):
        title = "" if before and before.terms is line.terms else line.terms.title
        figures = _spread(line.samples), _spread(line.ratios, "x")
        rows.append([title, line.label, *figures, *_goals(line)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)


def rounded(figure: float) -> str:
    """To three significant digits."""
    figure = float(f"{figure:.3g}")
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:g}"


def _spread(figures: Sequence[float], unit: str = "") -> str:
    if not figures:
        return ""
    middle, low, high = (rounded(pick(figures)) for pick in (median, min, max))
    return f"{middle}{unit} ({low} to {high})"


def _goals(line: Line) -> tuple[str, str]:
    if line.target is None:
        return "", ""
    unit = "x" if line.ratios else ""
    bound = "≤" if line.terms.less_is_better else "≥"
    floor = f"{bound} {line.target.floor:g}{unit}{', **missed**' if line.falls_short else ''}"
    floor += f"; held to {line.target.reached:g}{unit}" if line.target.reached else ""
    return floor, f"{line.target.aim:g}{unit}" if line.target.aim else ""
