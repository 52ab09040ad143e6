"""`txstorm top`'s text: a view as lines, which hold nothing that a terminal would act on."""

import textwrap
import time
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment

from txstorm.terminal.tables import GAP, table_lines
from txstorm.watch.view import ComponentView, Edge, Finding, View, WorkerView
from txstorm.wording import age, duration, printable

_LEAST_TEXT_WIDTH = 21
_FRAMES_ON_SCREEN = (6, 3, 2, 1)  # Of each stack. The largest that lets every finding fit is used.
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
    style: str = ""  # A finding's level, or one of rich's styles.
    pinned: int = 0  # The width of a row's name, which stays put when the rest scrolls.


def lay_out(view: View, width: int | None = None, height: int | None = None) -> list[Line]:
    """Given a screen's size, it leaves out what matters least until the rest fits."""
    findings = _findings(view, width)
    rows = [(_component_row(view, part), part.state) for part in view.components]
    components, totals = _table(_COMPONENT_HEADINGS, rows, width, [0, 1, 10]), _totals(view, width)
    if view.level == "ended":  # There are no rates any more.
        components, totals = totals, []
    rows = [(_worker_row(worker), worker.state) for worker in view.workers]
    workers = _table(_WORKER_HEADINGS, rows, width, [0, 1, 6]) + _link_failures(view)
    head, state = _head(view), _state(view, width)
    if height is not None:
        state = _shorten(state, max(3, height // 4))
        room = height - 3 - len(head) - (len(state) + 1 if state else 0)
        workers = _shorten(workers, max(3, room // 4, room - len(findings) - len(components)))
        for_findings = max(room * 3 // 5, room - len(workers) - len(components))
        for frames in _FRAMES_ON_SCREEN:
            if len(findings) > for_findings:
                findings = _findings(view, width, frames)
        findings = _shorten(findings, for_findings, False)
        components = _shorten(components, room - len(workers) - len(findings))
        if len(totals) >= room - len(workers) - len(findings) - len(components):
            totals = []
    sections = [section for section in (findings, components, state, totals, workers) if section]
    lines = head + [line for section in sections for line in (Line(""), *section)]
    return [line._replace(text=_cut(printable(line.text), width)) for line in lines[:height]]


def scroll(
    view: View, offset: tuple[int, int], width: int, height: int
) -> tuple[list[Line], tuple[int, int]]:
    """The part of the uncut text that begins at that row and column, and where it really begins."""
    lines = lay_out(view)
    row = max(0, min(offset[0], len(lines) - (height - 1)))
    column = max(0, min(offset[1], max(cell_len(line.text) for line in lines) - width))
    shown = lines[row : row + height - 1]
    help_ = f"Lines {row + 1} to {row + len(shown)} of {len(lines)}. Arrows scroll, Esc goes back."
    shown = [_shift(line, column, width) for line in shown]
    return [*shown, Line(_cut(help_, width), "dim")], (row, column)


def _shift(line: Line, columns: int, width: int) -> Line:
    pinned = line.pinned if line.pinned <= width // 2 else 0
    name, rest = Segment(line.text).split_cells(pinned)
    return Line(_cut(name.text + rest.split_cells(columns)[1].text, width), line.style)


def _head(view: View) -> list[Line]:
    title = f"{view.topology}: {view.headline}" if view.topology else view.headline
    head = [Line(title, view.level if view.level in ("error", "warning", "ok") else "bold")]
    if view.ending and view.ending.status is not None:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(view.ending.time))
        head.append(Line(f"It ended at {when}, with status {view.ending.status}."))
    if view.checkpoint:
        head.append(Line(view.checkpoint.text))
    return head


def _state(view: View, width: int | None) -> list[Line]:
    rows = [([printable(cell) for cell in row], "") for row in view.state.rows]
    prose = [n for n, name in enumerate(view.state.headings, 1) if name in view.state.prose]
    return _table(["state", *view.state.headings], rows, width, left=[0, *prose])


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
        excess = len(frame) + 4 - width if width else 0  # A path's end says the most.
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
        pending if part.pending_limit is None else f"{pending}/{part.pending_limit:,}",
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
    return _table(headings, rows, width, left=[0])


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
            "dim" if link.state == "up" else "error",
        )
        for worker in view.workers
        for link in worker.links
        if link.last_failure
    ]


def _table(
    headings: Sequence[str],
    rows: list[tuple[list[str], str]],
    width: int | None,
    left: Container[int],
) -> list[Line]:
    """Each row comes with its state, which sets its style. Columns that do not fit are left out."""
    if not rows:
        return []
    if width is not None:
        names = _abbreviate([row[0] for row, _ in rows], max(_LEAST_TEXT_WIDTH, width // 2))
        rows = [([name, *row[1:]], state) for name, (row, state) in zip(names, rows, strict=True)]
    cells = [headings, *(row for row, _ in rows)]
    widths = [max(map(cell_len, column)) + GAP for column in zip(*cells, strict=True)]
    if width is not None:
        widths[-1] = min(widths[-1], _LEAST_TEXT_WIDTH + GAP)  # It takes whatever is left.
        while len(widths) > 2 and sum(widths) - GAP > width:
            widths.pop()
    headings, *cells = (row[: len(widths)] for row in cells)
    styles = ["bold", *(_STATE_STYLES.get(state, "") for _, state in rows)]
    lines = zip(table_lines(headings, cells, left), styles, strict=True)
    return [Line(text, style, widths[0]) for text, style in lines]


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
    return [*kept, Line(f"{len(lines) - len(kept)} more lines: the arrow keys show all", "dim")]


def _cut(text: str, width: int | None) -> str:
    return (
        text if width is None or cell_len(text) <= width else f"{set_cell_size(text, width - 1)}~"
    )


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1f}" if 0 < rate < 10 else f"{rate:,.0f}"


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
