"""Statistics as text for people."""

from txstorm.worker import Stats

_HEADINGS = [
    "component",
    "stream",
    "emitted",
    "transferred",
    "executed",
    "acked",
    "failed",
    "latency",
]
_TEXT_COLUMNS = 2


def _name(text: str) -> str:
    return text if text.isprintable() else repr(text)


def summarise(stats: Stats) -> str:
    """A table with a row for each stream. A component's own counts are in its first row."""
    rows = [_HEADINGS]
    for name, part in stats.components.items():
        latency = "" if part.latency is None else f"{part.latency * 1000:.3f} ms"
        own = [f"{count:,}" for count in (part.executed, part.acked, part.failed)] + [latency]
        streams = [
            [_name(stream), f"{emitted:,}", f"{part.transferred[stream]:,}"]
            for stream, emitted in part.emitted.items()
        ]
        first, *others = streams or [["", "", ""]]
        rows.append([_name(name), *first, *own])
        rows += [["", *stream, *[""] * len(own)] for stream in others]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < _TEXT_COLUMNS else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def progress_line(stats: Stats, seconds: float) -> str:
    counts = [
        f"{_name(name)} {part.executed or sum(part.emitted.values()):,}"
        for name, part in stats.components.items()
    ]
    if failed := stats.overall.failed:
        counts.append(f"failed {failed:,}")
    return f"{seconds:.0f} s  " + (" | ".join(counts) or "starting workers")
