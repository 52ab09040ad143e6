"""A view as lines of text, none of which holds anything that a terminal would act on."""

import textwrap
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from txstorm.watch.view import ComponentView, Edge, Finding, View, WorkerView
from txstorm.wording import age, duration

_LEAST_TEXT_WIDTH = 21
_FRAMES_ON_SCREEN = (6, 3, 2, 1)  # The first with which every finding fits.
_ERROR_LINES_ON_SCREEN = 3
_LIBRARIES = "/lib/python3"
_STATE_STYLES = {
    **dict.fromkeys(["down", "frozen", "stuck"], "error"),
    **dict.fromkeys(["bottleneck", "failing"], "warning"),
    **dict.fromkeys(["throttled", "pacing"], "note"),
}
_COMPONENT_HEADINGS = (
    *("component", "state", "tasks", "in/s", "out/s", "busy", "latency", "queued", "pending"),
    *("fail/s", "reads"),
)
_WORKER_HEADINGS = ("worker", "state", "pid", "up", "cpu", "restarts", "links")


class Line(NamedTuple):
    text: str
    style: str = ""
    pinned: int = 0  # So many columns hold a row's name, and stay put when the rest scrolls.


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def lay_out(view: View, width: int | None = None, height: int | None = None) -> list[Line]:
    """Given a screen's size, it leaves out what matters least until the rest fits."""
    findings = _findings(view, width)
    rows = [(_component_row(view, part), part.state) for part in view.components]
    components, totals = _table(_COMPONENT_HEADINGS, rows, width), _totals(view, width)
    if view.level == "ended":  # There are no rates any more.
        components, totals = totals, []
    workers = _table(_WORKER_HEADINGS, [(_worker_row(w), w.state) for w in view.workers], width)
    workers += _link_failures(view)
    if height is not None:
        room = height - 4
        workers = _shorten(workers, max(3, room // 4, room - len(findings) - len(components)))
        for_findings = max(room * 3 // 5, room - len(workers) - len(components))
        for frames in _FRAMES_ON_SCREEN:
            if len(findings) > for_findings:
                findings = _findings(view, width, frames)
        findings = _shorten(findings, for_findings, False)
        components = _shorten(components, room - len(workers) - len(findings))
        if len(totals) >= room - len(workers) - len(findings) - len(components):
            totals = []
    sections = [section for section in (findings, components, totals, workers) if section]
    lines = _head(view) + [line for section in sections for line in (Line(""), *section)]
    return [line._replace(text=_cut(printable(line.text), width)) for line in lines[:height]]


def scroll(
    view: View, offset: tuple[int, int], width: int, height: int
) -> tuple[list[Line], tuple[int, int]]:
    """The part of the uncut text that begins at that row and column, and where it really begins."""
    lines = lay_out(view)
    row = max(0, min(offset[0], len(lines) - (height - 1)))
    column = max(0, min(offset[1], max(_width(line.text) for line in lines) - width))
    shown = lines[row : row + height - 1]
    help_ = f"Lines {row + 1} to {row + len(shown)} of {len(lines)}. Arrows scroll, Esc goes back."
    shown = [_shift(line, column, width) for line in shown] + [Line(help_, "weak")]
    return [Line(_cut(line.text, width), line.style) for line in shown], (row, column)


def _shift(line: Line, columns: int, width: int) -> Line:
    pinned = line.pinned if line.pinned <= width // 2 else 0
    name = line.text.removesuffix(_skip(line.text, pinned))
    return Line(name + _skip(line.text, pinned + columns), line.style)


def _head(view: View) -> list[Line]:
    title = f"{view.topology}: {view.headline}" if view.topology else view.headline
    head = [Line(title, view.level if view.level in ("error", "warning", "ok") else "strong")]
    if view.ending and view.ending.status is not None:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(view.ending.time))
        head.append(Line(f"It ended at {when}, with status {view.ending.status}."))
    return head


def _findings(view: View, width: int | None, frames: int | None = None) -> list[Line]:
    return [line for finding in view.findings for line in _finding(finding, width, frames)]


def _finding(finding: Finding, width: int | None, frames: int | None) -> Iterator[Line]:
    for text in _wrap(f"{finding.title}. {finding.detail}", width, ""):
        yield Line(text, finding.level)
    if finding.error:
        most = frames and min(frames, _ERROR_LINES_ON_SCREEN)
        yield from map(Line, _wrap(finding.error, width, "  ", most))
    stack = finding.stack
    if frames and len(stack) > frames:  # Where the user's own code waits says more than `wait`.
        stack = ([frame for frame in stack if _LIBRARIES not in frame] or stack)[-frames:]
    for frame in stack:
        excess = len(frame) + 4 - width if width else 0  # Its end says the most.
        yield Line(f"    ...{frame[excess + 3 :]}" if excess > 0 else f"    {frame}")


def _wrap(text: str, width: int | None, indent: str, most: int | None = None) -> list[str]:
    width = max(width or 10**6, _LEAST_TEXT_WIDTH)
    lines = textwrap.wrap(printable(text), width, initial_indent=indent, subsequent_indent="  ")
    if most and len(lines) > most:
        lines[most - 1 :] = [" ".join(lines[most - 1 :])]  # So that it is marked as cut.
    return lines


def _component_row(view: View, part: ComponentView) -> list[str]:
    sources = [_source(edge) for edge in view.edges if edge.target == part.name]
    pending = _count(part.pending)
    return [
        printable(part.name),
        part.state,
        str(part.tasks),
        _rate(part.received),
        _rate(part.emitted),
        _share(part.busy),
        "" if part.latency is None else duration(part.latency),
        _count(part.queued),
        pending if part.window is None else f"{pending}/{part.window:,}",
        _rate(part.failed),
        printable(", ".join(sources)),
    ]


def _source(edge: Edge) -> str:
    return edge.source if edge.stream == "default" else f"{edge.source}[{edge.stream}]"


def _totals(view: View, width: int | None) -> list[Line]:
    headings = ["totals", *(name.replace("_", " ") for name in view.total_names)]
    rows = [
        ([printable(part.name), *(_count(part.totals.get(name)) for name in view.total_names)], "")
        for part in view.components
    ]
    return _table(headings, rows, width, texts=1)


def _worker_row(worker: WorkerView) -> list[str]:
    up = sum(link.state == "up" for link in worker.links)
    queued = sum(link.queued for link in worker.links)
    links = f"{up} of {len(worker.links)} up, {queued:,} queued" if worker.links else ""
    return [
        printable(worker.address),
        printable(worker.detail) if worker.state == "up" else worker.state,
        str(worker.pid or ""),
        "" if worker.uptime is None else age(worker.uptime),
        _share(worker.cpu),
        str(worker.restarts),
        links if worker.state == "up" else printable(worker.detail),
    ]


def _link_failures(view: View) -> list[Line]:
    return [
        Line(
            f"{worker.address} -> {link.peer} is {link.state}; it last failed "
            f"{age(link.failed_seconds_ago or 0)} ago: {link.last_failure}",
            "weak" if link.state == "up" else "error",
        )
        for worker in view.workers
        for link in worker.links
        if link.last_failure
    ]


def _table(
    headings: Sequence[str], rows: list[tuple[list[str], str]], width: int | None, texts: int = 2
) -> list[Line]:
    """The first `texts` columns are text, and if those are two, so is the last.

    Columns that do not fit are left out, before any name is shortened.
    """
    if not rows:
        return []
    if width is not None:
        names = _abbreviate([row[0] for row, _ in rows], max(_LEAST_TEXT_WIDTH, width // 2))
        rows = [([name, *row[1:]], state) for name, (row, state) in zip(names, rows, strict=True)]
    table = [(list(headings), "strong"), *((row, _STATE_STYLES.get(s, "")) for row, s in rows)]
    widths = [max(_width(row[index]) for row, _ in table) for index in range(len(headings))]
    last_text = len(headings) - 1 if texts > 1 else None
    if width is not None:
        widths[-1] = min(widths[-1], _LEAST_TEXT_WIDTH)  # It takes whatever is left.
        while len(widths) > 2 and sum(each + 2 for each in widths) - 2 > width:
            widths.pop()

    def pad(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _width(cell))
        return cell + padding if index < texts or index == last_text else padding + cell

    return [
        Line(
            "  ".join(pad(*each) for each in enumerate(row[: len(widths)])).rstrip(),
            style,
            widths[0] + 2,
        )
        for row, style in table
    ]


def _abbreviate(names: list[str], most: int) -> list[str]:
    """Take the middle out of long names, at a place that leaves no two alike, if there is one."""
    for head in sorted(range(1, most - 1), key=lambda head: abs(head - most // 2)):
        short = [
            name if len(name) <= most else f"{name[:head]}~{name[head + 1 - most :]}"
            for name in names
        ]
        if len(set(short)) == len(set(names)):
            return short
    return names


def _shorten(lines: list[Line], room: int, keep_styled: bool = True) -> list[Line]:
    if len(lines) <= room:
        return lines
    ranked = sorted(range(len(lines)), key=lambda index: keep_styled and not lines[index].style)
    kept = [lines[index] for index in sorted(ranked[: max(0, room - 1)])]
    return [*kept, Line(f"{len(lines) - len(kept)} more lines: the arrow keys show all", "weak")]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def _cut(text: str, width: int | None) -> str:
    if width is None or _width(text) <= width:
        return text
    text = text[:width]
    while _width(text) >= width > 0:
        text = text[:-1]
    return f"{text}~"


def _skip(text: str, columns: int) -> str:
    for index, letter in enumerate(text):
        if columns <= 0:
            return " " * -columns + text[index:]
        columns -= _width(letter)
    return ""


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1f}" if 0 < rate < 10 else f"{rate:,.0f}"


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
