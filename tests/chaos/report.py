"""What a run must achieve, and how it is shown."""

from itertools import chain
from statistics import median

MB = 10**6
MAX_RSS = 150 * MB
MAX_GROWTH = 1.15  # The allocator's own noise, between runs that hold the same.
MAX_RECOVERY = 1.0
DOUBTFUL = 3  # A worker's status after a restart, which a killed peer must cause.

_ROW = "{:<22}{:>11}{:>7}{:>8}{:>7}{:>11}{:>10}{:>7}{:>13}{:>8}{:>6}"
HEADING = _ROW.format(
    *("", "tuples", "faults", "signals", "lost", "duplicated", "reordered", "exits"),
    *("recovery s", "peak MB", "s"),
)


def row(run):
    verdict, recoveries = run.verdict, _recoveries(run)
    return _ROW.format(
        run.plan.name,
        f"{verdict.owed:,}",
        run.faults.hits.total(),
        run.faults.signals.total(),
        *(verdict.lost, verdict.duplicated, verdict.reordered),
        " ".join("-" if status is None else str(status) for status in run.statuses),
        f"{median(recoveries):.2f} / {max(recoveries):.2f}" if recoveries else "-",
        f"{max(run.peak_rss) / MB:.0f}",
        f"{run.seconds:.0f}",
    )


def misses(run, *, timed):
    """Yield each way in which `run` fell short. Recovery is judged only if it is `timed`."""
    exact = not run.plan.signals
    if run.hang:
        yield run.hang
    for fault in ["lost", "invented"] + ["duplicated", "reordered"] * exact:
        if count := getattr(run.verdict, fault):
            yield f"{count:,} {fault}"
    if not set(run.statuses) <= ({0} if exact else {0, DOUBTFUL}):
        yield f"the workers' exit statuses were {run.statuses}"
    if timed and (slow := [time for time in _recoveries(run) if time > MAX_RECOVERY]):
        worst, cause = max((max(times), kinds) for kinds, times in run.faults.recoveries.items())
        yield (
            f"{len(slow)} of {len(_recoveries(run))} recoveries took over {MAX_RECOVERY:g} s, "
            f"the worst {worst:.2f} s after: {cause}"
        )
    if run.plan.stalled and max(run.peak_rss) >= MAX_RSS:
        yield f"a worker used {max(run.peak_rss) / MB:.0f} MB, and the limit is {MAX_RSS // MB}"


def growth_misses(small, large):
    before, after = max(small.peak_rss), max(large.peak_rss)
    if after > MAX_GROWTH * before:
        yield f"memory grew with the input, from {before / MB:.0f} MB to {after / MB:.0f}"


def _recoveries(run):
    """With signals there are none to speak of: a pulse also waits for a worker to return."""
    return [] if run.plan.signals else list(chain(*run.faults.recoveries.values()))
