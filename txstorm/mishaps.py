"""What a run's counts say of its result. Checkpoints store the counts by these names."""

from collections.abc import Mapping

from txstorm.wording import count

IN_DOUBT = "results may hold repeats or gaps"
_DOUBTFUL = {
    "lost": "lost tuple",
    "unreplayed": "unreplayed tuple",
    "timed_out": "timeout",
    "replayed": "replay",
    "dropped": "dropped tuple",
    "errors": "exception",
    "skipped": "skipped bad record",
    "late_unread": "dropped late record",
    "emitted_again": "repeated emit",
    "restarts": "restart",
}


def list_doubts(counts: Mapping[str, int]) -> list[str]:
    """Such as "2 timeouts", for each count that puts the result in doubt."""
    return [
        count(counts[name], noun) + (" from initialize" if name == "emitted_again" else "")
        for name, noun in _DOUBTFUL.items()
        if counts.get(name)
    ]
