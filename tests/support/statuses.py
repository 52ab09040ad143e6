"""Statuses of workers that do not exist, for pictures that real ones are slow to give."""

from txstorm.watch.history import History
from txstorm.worker.monitoring.stats import CheckpointStats, ComponentStats, Watermark
from txstorm.worker.monitoring.status import (
    CheckpointStatus,
    ComponentInfo,
    ExecutorStatus,
    InputInfo,
    LinkStatus,
    Place,
    Raised,
    Status,
    Stuck,
    Times,
)

HOSTILE = [
    "<img src=x onerror=\"document.title='run'\">",
    "</script><script>document.title='run'</script>",
    "\x1b]0;title\x07\x1b[2J\x9b31m\r\n[bold]",
    'a"} 1\nforged{b="\\',
    "\u202eevil 単語 " + "long" * 80,
    "__proto__",
]
ONE, TWO = "127.0.0.1:6700", "127.0.0.1:6701"


def status(sources, address, seconds, **changes):
    """Of two workers that take the components in turn. Each does 100 tuples a second."""
    parts = [
        ComponentInfo(
            name,
            "bolt" if inputs else "spout",
            "thread",
            [task],
            [InputInfo(source, source, "shuffle") for source in inputs],
        )
        for task, (name, inputs) in enumerate(sources.items(), 1)
    ]
    hands = {ONE: parts[::2], TWO: parts[1::2]}
    count = 100 * seconds
    executors = [
        ExecutorStatus(
            part.name,
            part.tasks,
            "running",
            ComponentStats({part.name: count}, {part.name: count}, count, count),
            [count] * len(part.inputs),
            Times(seconds, seconds / 10),
            pending_limit=None if part.inputs else 10,
        )
        for part in hands[address]
    ]
    fields = {
        "topology": "job",
        "address": address,
        "pid": 1,
        "started": 0,
        "uptime": seconds,
        "cpu_seconds": 0,
        "phase": "running",
        "executors": executors,
        "links": [LinkStatus(peer, "up") for peer in hands if peer != address],
        "components": parts,
        "assignment_version": 1,
        "workers": [Place(at, [part.tasks[0] for part in hand]) for at, hand in hands.items()],
    }
    return Status(**fields | changes)


def histories(sources, **changes):
    both = [History(address, "test") for address in (ONE, TWO)]
    for history in both:
        for seconds in 1, 2:
            history.add(status(sources, history.address, seconds, **changes))
    return both


def hostile_histories():
    """With such text in every place that a user's can reach."""
    sources = {name: HOSTILE[:index][-2:] for index, name in enumerate(HOSTILE)}
    both = histories(sources, topology=HOSTILE[0])
    both[0].latest.executors[1].stuck = [Stuck(40, HOSTILE, is_hung=True, task=3)]
    raised = Raised(2, "process", 1, HOSTILE[2], " ".join(HOSTILE), HOSTILE[:3], time=2)
    both[1].latest.executors[0].raised = [raised]
    both[0].latest.links = [LinkStatus(TWO, "up", 0, "".join(HOSTILE[:4]), 3)]
    both[0].latest.checkpoints = CheckpointStatus(
        CheckpointStats(7, size=2000), 60, 1, "pause", 59, HOSTILE[1], 1, HOSTILE[0]
    )
    both[0].latest.executors[0].counts.watermark = Watermark(0, HOSTILE[0], 0, quiet_for=9)
    both[1].latest.failure = HOSTILE[1]
    return both


def tangle(size):
    """Components with branches, long edges, a cycle and a loop."""
    names = [f"step{number}" for number in range(size)]
    sources = {name: [names[(index - 1) // 2]] * (index > 0) for index, name in enumerate(names)}
    sources["step1"].append("step7")
    sources["step2"].append("step2")
    sources[names[-1]].append("step0")
    return sources
