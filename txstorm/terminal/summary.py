"""The counts of a run: its progress line, and the table at its end."""

from txstorm.terminal.tables import table_lines
from txstorm.worker import Stats

_HEADINGS = "component stream emitted transferred executed acked failed latency".split()  # noqa: SIM905


def summarise(stats: Stats) -> str:
    """A table with a row for each stream. A component's own counts are in its first row."""
    rows = []
    for name, part in stats.components.items():
        latency = "" if part.latency is None else f"{part.latency * 1000:.3f} ms"
        own = [f"{count:,}" for count in (part.executed, part.acked, part.failed)] + [latency]
        streams = [
            [stream, f"{emitted:,}", f"{part.transferred[stream]:,}"]
            for stream, emitted in part.emitted.items()
        ]
        first, *others = streams or [["", "", ""]]
        rows += [[name, *first, *own], *(["", *stream] for stream in others)]
    return "\n".join(table_lines(_HEADINGS, rows, left=(0, 1)))


def progress_line(stats: Stats, seconds: float) -> str:
    counts = [
        f"{name} {part.executed or sum(part.emitted.values()):,}"
        for name, part in stats.components.items()
    ]
    if failed := stats.overall.failed:
        counts.append(f"failed {failed:,}")
    return f"{seconds:.0f} s  " + (" | ".join(counts) or "starting workers")
