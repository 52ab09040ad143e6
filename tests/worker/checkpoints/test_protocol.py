"""The exact answer, with a kill or a stall at each step of a start, a checkpoint and the end."""

from itertools import count
from random import Random

import pytest

from support.checkpoints import (
    INTERVAL,
    CheckpointRig,
    ListSink,
    counted,
    counting,
    rows_of,
    words,
)
from txstorm.worker.coordination.checkpoints.participant import Participant

DATA = words(partitions=3, each=12)


def run_with_faults(monkeypatch, faults, workers=2):
    """`faults` maps the number of a step to what then happens. Return how many steps there were."""
    rig, batches, steps = CheckpointRig(), {}, count()

    def note_step(*_):
        if fault := faults.get(next(steps)):
            fault(rig)

    carry_out = Participant.carry_out

    async def noting(self, order):
        note_step()
        answer = await carry_out(self, order)
        note_step()
        return answer

    rig.on_event = note_step
    topology = counting(
        DATA,
        batches,
        sink=ListSink.with_options({"on_commit": note_step}),
        allowed=lambda position: int(rig.clock.seconds() * 25),
    )
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Participant, "carry_out", noting)
            rig.deal(topology, workers, {INTERVAL: 0.15}).finish(within=60)
        assert rows_of(batches) == counted(DATA), rig.log
        assert rig.outcome == (0, "finished"), rig.log
        assert rig.manifest.stage == "finished"
    finally:
        rig.close()
    return next(steps)


def kill(*ports):
    def fault(rig):
        for worker in list(rig.workers):
            if worker.address.port in ports:
                rig.restart(worker.address.port)

    return fault


def stall(port):
    def fault(rig):
        rig.frozen.add(port)
        rig.clock.callLater(1, rig.frozen.discard, port)

    return fault


def stop(*ports):
    """As by SIGTERM, under a supervisor."""

    def fault(rig):
        for worker in rig.workers:
            if (port := worker.address.port) in ports:
                rig.clock.callLater(0, worker.stop)
                rig.runs[worker].addCallback(
                    lambda _, worker=worker, port=port: rig.clock.callLater(
                        0, lambda: worker in rig.workers and rig.restart(port)
                    )
                )

    return fault


FAULTS = {
    "stop the leader": stop(1),
    "stop the other": stop(2),
    "kill the leader": kill(1),
    "kill the other": kill(2),
    "kill both": kill(1, 2),
    "stall the leader": stall(1),
    "stall the other": stall(2),
}


@pytest.mark.large
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_every_step(monkeypatch, fault):
    steps = run_with_faults(monkeypatch, {})
    assert steps > 80
    for step in range(steps):
        run_with_faults(monkeypatch, {step: FAULTS[fault]})


@pytest.mark.parametrize("seed", range(6))
def test_faults_during_recovery_too(monkeypatch, seed):
    random, step, faults = Random(seed), 0, {}
    for _ in range(6):
        step += random.choice([1, 2, 3, 5, 8, 13, 21, 34])
        faults[step] = random.choice(list(FAULTS.values()))
    run_with_faults(monkeypatch, faults, workers=2 + seed % 2)


def test_parallelism_and_workers_may_change_and_partitions_be_added(rig):
    data, batches = words(4, 30), {}
    for par, workers, allowed in (2, 2, 8), (5, 3, 20):
        topology = counting(data, batches, par, allowed=lambda _, allowed=allowed: allowed)
        rig.deal(topology, workers).run_for(1.5)
        assert len(rows_of(batches)) == len(data) * allowed
        data[f"new{par}"] = [["z"]] * 30
    rig.deal(counting(data, batches, par=1)).finish()
    assert rows_of(batches) == counted(data)
    assert "Resuming from checkpoint" in rig.log


def test_a_stalled_leader_that_wakes_up_has_been_fenced_off(rig):
    data, batches, other = words(2, 20), {}, CheckpointRig()
    rig.deal(counting(data, batches, allowed=lambda _: int(rig.clock.seconds() * 5))).run_for(1.9)
    other.store = rig.store
    other.deal(counting(data, batches)).finish().close()
    rig.finish()
    assert "has taken over" in rig.failures[0]
    assert rows_of(batches) == counted(data)
