"""How a run ended, as an exit status and a sentence."""

from collections import Counter
from shlex import quote
from typing import TYPE_CHECKING, NamedTuple

from txstorm.mishaps import IN_DOUBT, list_doubts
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
        return Outcome(FAILURE, f"failed: {worker.failure}{_explain_fresh(worker)}")
    if worker.phase is Phase.FINISHED:
        return judge_finished(worker.stats(), restarts)
    return Outcome(SUCCESS, f"stopped{describe_resumption(worker.stats())}")


def _explain_fresh(worker: "Worker") -> str:
    """Many errors advise --fresh, which a worker that no command has launched cannot be given."""
    settings = worker.layout.settings
    if settings.launch_id or "--fresh" not in str(worker.failure):
        return ""
    command = f"txstorm checkpoints {quote(settings.state_location)} --discard"
    return f". In place of --fresh, stop every worker and run `{command}`"


def describe_resumption(stats: Stats) -> str:
    """For a run that has not finished: what its next start will do, if that is worth saying."""
    if stats.checkpoint is None or not stats.checkpoint.number:
        return ""
    return f"; the next start resumes from checkpoint {stats.checkpoint.number}"


def judge_finished(stats: Stats, restarts: int = 0) -> Outcome:
    """The outcome of a run that came to the end of its input."""
    checkpoint = stats.checkpoint
    counts = Counter(checkpoint.counts if checkpoint else stats.mishaps)
    if lost := counts["lost"] + counts["unreplayed"]:
        return Outcome(FAILURE, f"failed: {count(lost, 'tuple')} failed for good")
    set_aside = {"dead letter": counts["dead_lettered"], "dismissed tuple": counts["dismissed"]}
    set_aside["late record"] = counts["late"] - counts["late_unread"]
    listed = [count(number, noun) for noun, number in set_aside.items() if number]
    handled = f", with {', '.join(listed)}" if listed else ""
    counts["dropped"] = stats.dropped
    counts["restarts"] = 0 if checkpoint else max(restarts, stats.restarts)
    if doubts := list_doubts(counts) + (checkpoint.doubts if checkpoint else []):
        return Outcome(DOUBTFUL, f"finished after {', '.join(doubts)}{handled}: {IN_DOUBT}")
    return Outcome(SUCCESS, f"finished{handled}")
