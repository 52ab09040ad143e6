"""The table of a worker's phases."""

from itertools import product

import pytest

from txstorm.wire.native.control import Phase
from txstorm.worker.coordination.lifecycle import Event, Lifecycle

WAY_TO = {
    Phase.STARTING: [],
    Phase.RUNNING: [Event.READY],
    Phase.EXHAUSTED: [Event.READY, Event.SPOUTS_FINISHED],
    Phase.DRAINING: [Event.READY, Event.STOP_REQUESTED],
    Phase.STOPPED: [Event.READY, Event.STOP_REQUESTED, Event.DRAIN_ENDED],
    Phase.FINISHED: [Event.READY, Event.SPOUTS_FINISHED, Event.TOPOLOGY_FINISHED],
}
ENDS = {Event.FAILED: Phase.STOPPED, Event.TOPOLOGY_FINISHED: Phase.FINISHED}
STOP = {Event.STOP_REQUESTED: Phase.DRAINING}
EXPECTED = {
    Phase.STARTING: {Event.READY: Phase.RUNNING, **STOP, **ENDS},
    Phase.RUNNING: {Event.SPOUTS_FINISHED: Phase.EXHAUSTED, **STOP, **ENDS},
    Phase.EXHAUSTED: {**STOP, **ENDS},
    Phase.DRAINING: {Event.DRAIN_ENDED: Phase.STOPPED, **ENDS},
    Phase.STOPPED: {},
    Phase.FINISHED: {},
}


def lifecycle_in(phase):
    lifecycle = Lifecycle()
    for event in WAY_TO[phase]:
        assert lifecycle.fire(event)
    assert lifecycle.phase is phase
    return lifecycle


@pytest.mark.parametrize("event", Event, ids=lambda event: event.name)
@pytest.mark.parametrize("phase", Phase, ids=lambda phase: phase.name)
def test_an_event_leads_to_its_phase_or_is_ignored(phase, event):
    lifecycle = lifecycle_in(phase)
    assert lifecycle.fire(event) == (event in EXPECTED[phase])
    assert lifecycle.phase is EXPECTED[phase].get(event, phase)


def test_the_phase_only_moves_forward():
    """The coordinators compare phases by their order."""
    for phase, event in product(Phase, Event):
        lifecycle = lifecycle_in(phase)
        assert lifecycle.fire(event) == (lifecycle.phase > phase)
