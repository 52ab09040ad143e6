"""The counts of a run: its progress line, and the table at its end."""

from math import floor

from txstorm.terminal.tables import table_lines
from txstorm.topology.layout import Layout
from txstorm.topology.specs import DEAD_LETTERS, LATE
from txstorm.worker import Stats

_HEADINGS = "component stream emitted transferred executed acked failed latency".split()  # noqa: SIM905
_BUILT_IN_STREAMS = DEAD_LETTERS, LATE  # A component may have these unasked.
_BAR_WIDTH = 20


def summarise(stats: Stats, layout: Layout) -> str:
    """A table with a row for each stream. A component's own counts are in its first row."""
    rows = []
    for name, part in stats.components.items():
        component = layout.components[name]
        latency = "" if part.latency is None else f"{part.latency * 1000:.3f} ms"
        own = [f"{count:,}" for count in (part.executed, part.acked, part.failed)] + [latency]
        streams = [
            [stream, f"{emitted:,}", f"{part.transferred[stream]:,}"]
            for stream, emitted in sorted(part.emitted.items(), key=_is_built_in)
            if emitted
            or stream not in _BUILT_IN_STREAMS
            or layout.subscribers(component.streams[stream])
        ]
        first, *others = streams or [["", "", ""]]
        rows.append([name, *first, *([] if component.role == "source" else own)])
        rows += [["", *stream] for stream in others]
    lines = table_lines(_HEADINGS, rows, left=(0, 1))
    if stats.checkpoint and (number := stats.checkpoint.resumed_from):
        lines.append(f"These are the counts since the run resumed from checkpoint {number}.")
    return "\n".join(lines)


def _is_built_in(entry: tuple[str, int]) -> bool:
    return entry[0] in _BUILT_IN_STREAMS


def progress_line(stats: Stats, seconds: float) -> str:
    counts = [
        f"{name} {part.executed or sum(part.emitted.values()):,}"
        for name, part in stats.components.items()
    ]
    if failed := stats.overall.failed:
        counts.append(f"failed {failed:,}")
    return f"{seconds:.0f} s  {_bar(stats)}" + (" | ".join(counts) or "starting workers")


def _bar(stats: Stats) -> str:
    """That of the finite source which has the most of its input left, if there is one."""
    shares = [part.progress for part in stats.components.values() if part.progress is not None]
    if not shares:
        return ""
    bar = "#" * floor(min(shares) * _BAR_WIDTH)
    return f"[{bar:.<{_BAR_WIDTH}}] {floor(100 * min(shares)):3}%  "
