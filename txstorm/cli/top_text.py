"""A view as lines of text, none of which holds anything that a terminal would act on."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from txstorm.watch.view import ComponentView, View, WorkerView

_NAME_WIDTH = 40
_LEAST_TEXT_WIDTH = 21
_FRAMES_ON_SCREEN = 6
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


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def lay_out(view: View, width: int | None = None, height: int | None = None) -> list[Line]:
    """Given a screen's size, it leaves out what matters least until the rest fits."""
    title = f"{view.topology}: {view.headline}" if view.topology else view.headline
    head = [Line(title, view.level if view.level in ("error", "warning", "ok") else "strong")]
    rows = [(_component_row(view, part), part.state) for part in view.components]
    findings = [*_findings(view, width)]
    components = _table(_COMPONENT_HEADINGS, rows, width)
    workers = _table(_WORKER_HEADINGS, [(_worker_row(w), w.state) for w in view.workers], width)
    workers += _link_failures(view)
    if height is not None:
        room = height - 4
        workers = _shorten(workers, max(3, room // 4, room - len(findings) - len(components)))
        findings = _shorten(findings, max(room // 2, room - len(workers) - len(components)), False)
        components = _shorten(components, room - len(workers) - len(findings))
    sections = [section for section in (findings, components, workers) if section]
    lines = head + [line for section in sections for line in (Line(""), *section)]
    return [Line(_cut(printable(line.text), width), line.style) for line in lines[:height]]


def _findings(view: View, width: int | None) -> Iterator[Line]:
    for finding in view.findings:
        first, *rest = textwrap.wrap(
            printable(f"{finding.title}. {finding.detail}"), width or 10**6, subsequent_indent="  "
        )
        yield from (Line(text, finding.level) for text in (first, *rest))
        for frame in finding.stack[-_FRAMES_ON_SCREEN:] if width else finding.stack:
            excess = len(frame) + 4 - width if width else 0  # Its end says the most.
            yield Line(f"    ...{frame[excess + 3 :]}" if excess > 0 else f"    {frame}")


def _component_row(view: View, part: ComponentView) -> list[str]:
    sources = dict.fromkeys(edge.source for edge in view.edges if edge.target == part.name)
    pending = _count(part.pending)
    return [
        _cut(printable(part.name), _NAME_WIDTH),
        part.state,
        str(part.tasks),
        _rate(part.received),
        _rate(part.emitted),
        _share(part.busy),
        "" if part.latency is None else _duration(part.latency),
        _count(part.queued),
        pending if part.window is None else f"{pending}/{part.window:,}",
        _rate(part.failed),
        printable(", ".join(sources)),
    ]


def _worker_row(worker: WorkerView) -> list[str]:
    up = sum(link.state == "up" for link in worker.links)
    queued = sum(link.queued for link in worker.links)
    links = f"{up} of {len(worker.links)} up, {queued:,} queued" if worker.links else ""
    return [
        printable(worker.address),
        printable(worker.detail) if worker.state == "up" else worker.state,
        str(worker.pid or ""),
        "" if worker.uptime is None else _age(worker.uptime),
        _share(worker.cpu),
        str(worker.restarts),
        links if worker.state == "up" else printable(worker.detail),
    ]


def _link_failures(view: View) -> list[Line]:
    return [
        Line(
            f"{worker.address} -> {link.peer} is {link.state}; it last failed "
            f"{_age(link.failed_seconds_ago or 0)} ago: {link.last_failure}",
            "weak" if link.state == "up" else "error",
        )
        for worker in view.workers
        for link in worker.links
        if link.last_failure
    ]


def _table(
    headings: Sequence[str], rows: list[tuple[list[str], str]], width: int | None
) -> list[Line]:
    """The first two columns and the last are text. Those that do not fit are left out."""
    if not rows:
        return []
    table = [(list(headings), "strong"), *((row, _STATE_STYLES.get(s, "")) for row, s in rows)]
    widths = [max(_width(row[index]) for row, _ in table) for index in range(len(headings))]
    if width is not None:
        widths[-1] = min(widths[-1], _LEAST_TEXT_WIDTH)  # It takes whatever is left.
        others = sum(each + 2 for each in widths[1:-1])
        widths[0] = min(widths[0], max(_LEAST_TEXT_WIDTH, width - others))
        while len(widths) > 2 and sum(each + 2 for each in widths) - 2 > width:
            widths.pop()

    def pad(index: int, cell: str) -> str:
        if index == len(headings) - 1:
            return cell
        cell = _cut(cell, widths[index])
        padding = " " * (widths[index] - _width(cell))
        return cell + padding if index < 2 else padding + cell

    return [
        Line("  ".join(pad(*each) for each in enumerate(row[: len(widths)])).rstrip(), style)
        for row, style in table
    ]


def _shorten(lines: list[Line], room: int, keep_styled: bool = True) -> list[Line]:
    if len(lines) <= room:
        return lines
    ranked = sorted(range(len(lines)), key=lambda index: keep_styled and not lines[index].style)
    kept = [lines[index] for index in sorted(ranked[: max(0, room - 1)])]
    return [*kept, Line(f"{len(lines) - len(kept)} more lines: --once prints all", "weak")]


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


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1f}" if 0 < rate < 10 else f"{rate:,.0f}"


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _age(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
