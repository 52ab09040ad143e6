"""How far event time has come, and what holds it back."""

from collections.abc import Iterator
from math import floor

from txstorm import wording
from txstorm.topology.event_time import SECOND, show_time
from txstorm.watch.scene import Scene
from txstorm.watch.view import Finding
from txstorm.worker import Watermark

QUIET = 5.0  # Seconds for which a partition has had nothing to read, before that is a finding.


def show_watermark(seconds: float | None) -> str:
    return "none yet" if seconds is None else show_time(floor(seconds) * SECOND)


def describe_holder(watermark: Watermark, is_spout: bool) -> str:
    if watermark.held_by is None:
        return "nothing: all are idle" if watermark.idle else ""
    if not is_spout:
        return watermark.held_by
    facts = [f"partition {watermark.held_by!r}"]
    if watermark.quiet_for >= 1:
        facts.append(f"quiet for {wording.age(watermark.quiet_for)}")
    if watermark.idle:
        facts.append(f"with {watermark.idle:,} of {watermark.partitions:,} idle")
    return ", ".join(facts)


def held_watermarks(scene: Scene) -> Iterator[Finding]:
    """A partition that is merely behind is no finding, since it is being read."""
    for name, totals in scene.totals.items():
        watermark = totals.counts.watermark
        if watermark and watermark.quiet_for >= QUIET and scene.loads_of(name):
            title = f"The watermark of {name!r} is held back by partition {watermark.held_by!r}"
            what = "no record yet, in" if watermark.held_at is None else "nothing to read for"
            detail = (
                f"It has had {what} {wording.age(watermark.quiet_for)}. Windows wait until it has "
                "a later record, or has been quiet for idle_secs."
            )
            yield Finding("note", "watermark", "", title, detail, cause=name)
