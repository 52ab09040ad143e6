"""A worker's phase, and the one table of the events that change it.

Theory of operation
-------------------

A worker's phase only moves forward:

    STARTING --> RUNNING --> EXHAUSTED --> FINISHED    the input has ended
        '-----------'------------'--> DRAINING --> STOPPED    it was told to stop

Until it has ended, a worker can also go straight to STOPPED, if it fails, or to FINISHED, if a
peer has finished. Nothing follows those two: a restarted worker is a new `Lifecycle`.

No code sets the phase. A coordinator notices an event and passes it to `Lifecycle.fire`, which
looks it up in `TRANSITIONS`. Events have independent causes, such as a signal, a peer and a
timer, so they can repeat or come too late. An event with no entry for the present phase is
therefore ignored, and is no error.

Both protocols use this table. Native workers also tell each other their phases, and decide from
all of them whether spouts may run. Under Storm's protocol no worker can tell that the others are
done, so SPOUTS_FINISHED and TOPOLOGY_FINISHED never happen.
"""

from enum import Enum, auto

from txstorm.wire.native.control import Phase


class Event(Enum):
    READY = auto()  # The bolts are initialized. Under Storm's protocol, the peers are linked too.
    SPOUTS_FINISHED = auto()  # And what they emitted has left for its worker.
    TOPOLOGY_FINISHED = auto()  # The last stage has ended, or a peer says so.
    STOP_REQUESTED = auto()
    DRAIN_ENDED = auto()  # Nothing is in flight, or the drain has given up.
    FAILED = auto()  # With checkpoints, this is also how an attempt ends for a peer's sake.


_UNENDED = Phase.STARTING, Phase.RUNNING, Phase.EXHAUSTED, Phase.DRAINING

# For each event: the phases in which it counts, and the phase that it leads to.
TRANSITIONS: dict[Event, tuple[tuple[Phase, ...], Phase]] = {
    Event.READY: ((Phase.STARTING,), Phase.RUNNING),
    Event.SPOUTS_FINISHED: ((Phase.RUNNING,), Phase.EXHAUSTED),
    Event.TOPOLOGY_FINISHED: (_UNENDED, Phase.FINISHED),
    Event.STOP_REQUESTED: ((Phase.STARTING, Phase.RUNNING, Phase.EXHAUSTED), Phase.DRAINING),
    Event.DRAIN_ENDED: ((Phase.DRAINING,), Phase.STOPPED),
    Event.FAILED: (_UNENDED, Phase.STOPPED),
}


class Lifecycle:
    def __init__(self) -> None:
        self.phase = Phase.STARTING

    def fire(self, event: Event) -> bool:
        """Apply `event`, and return whether the phase changed."""
        sources, target = TRANSITIONS[event]
        if self.phase not in sources:
            return False
        self.phase = target
        return True
