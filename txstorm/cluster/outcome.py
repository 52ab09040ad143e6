"""How a run ended, as an exit status and a sentence."""

from typing import TYPE_CHECKING, NamedTuple

from txstorm.wording import count
from txstorm.worker import Phase, Stats

if TYPE_CHECKING:  # Every command needs this module, and few need a worker.
    from txstorm.worker import Worker

SUCCESS = 0
FAILURE = 1
DOUBTFUL = 3  # It finished, but its results may hold repeats or gaps.
INTERRUPTED = "interrupted before the end of input"


class Outcome(NamedTuple):
    """How a run or a worker ended."""

    status: int
    """What the command would exit with: 0 if all is well, 1 for a failure, 3 if in doubt."""
    text: str
    """The same in words, such as "finished" or "failed: ..."."""


def judge(worker: "Worker", restarts: int = 0) -> Outcome:
    """The outcome of one worker that has ended, by what it saw itself."""
    if worker.failure:
        return Outcome(FAILURE, f"failed: {worker.failure}")
    if worker.phase is Phase.FINISHED:
        return judge_finished(worker.stats(), restarts)
    return Outcome(SUCCESS, "stopped")


def judge_finished(stats: Stats, restarts: int = 0) -> Outcome:
    """The outcome of a run that came to the end of its input."""
    overall = stats.overall
    if lost := overall.lost + overall.unreplayed:
        return Outcome(FAILURE, f"failed: {count(lost, 'tuple')} failed for good")
    set_aside = {"dead letter": overall.dead_lettered, "dismissed tuple": overall.dismissed}
    handled = _list(set_aside, ", with ")
    doubts = {
        "timeout": overall.timed_out,
        "replay": overall.replayed,
        "dropped tuple": stats.dropped,
        "exception": stats.errors,
        "restart": max(restarts, stats.restarts),
    }
    if listed := _list(doubts, " after "):
        return Outcome(DOUBTFUL, f"finished{listed}{handled}: results may hold repeats or gaps")
    return Outcome(SUCCESS, f"finished{handled}")


def _list(counts: dict[str, int], lead: str) -> str:
    listed = ", ".join(count(number, noun) for noun, number in counts.items() if number)
    return listed and lead + listed
