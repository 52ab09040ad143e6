"""Spouts, bolts and ackers track each other's tuples, whichever side each is on."""

import random

from interop.harness.direction import assert_same
from interop.harness.their_topology import StormTuple
from interop.jobs.relay import RelayJob
from interop.jobs.tracked import COUNT, TrackedJob
from support.processes import until
from txstorm.wire.java import Integer

INIT, ACK, FAIL, RESET = "__ack_init", "__ack_ack", "__ack_fail", "__ack_reset_timeout"


def random_long(rng):
    return rng.randrange(-(2**63), 2**63)


def without_times(verdicts):
    """The second value is a duration, of which only the type can be compared."""
    return [
        (task, tup._replace(values=[tup.values[0], *(kind for kind, _ in tup.values[1:])]))
        for task, tup in verdicts
    ]


def random_ack_tuples(rng, run, trees):
    """Trees that complete, fail, reset or never end, their tuples in any order."""
    tuples = []
    for _ in range(trees):
        root, spout = random_long(rng), rng.choice(run.tasks["source"])
        bolt = rng.choice(run.tasks["sink"])
        total = 0
        for _ in range(rng.randrange(4)):
            edge = random_long(rng)
            total ^= edge
            fate = rng.choice([ACK] * 6 + [FAIL, None])
            if RESET in run.storm.streams["sink"] and rng.random() < 0.2:
                tuples.append(StormTuple.of(bolt, RESET, {}, [root]))
            if fate:
                tuples.append(StormTuple.of(bolt, fate, {}, [root, edge][: 1 + (fate == ACK)]))
        tuples.append(StormTuple.of(spout, INIT, {}, [root, total, Integer(spout)]))
    rng.shuffle(tuples)
    # Each spout's last verdict is known, so a surplus one cannot go unseen.
    return tuples + [
        StormTuple.of(spout, INIT, {}, [spout, 0, Integer(spout)]) for spout in run.tasks["source"]
    ]


def test_our_acker_gives_the_verdicts_that_storms_does(mixed_run):
    run = mixed_run(RelayJob, {"source", "sink"})
    (acker,) = run.tasks["__acker"]
    tuples = random_ack_tuples(random.Random(5), run, trees=2000)
    expected = run.decode(run.storm.acker(run.storm.serialize(tuples)))
    assert {tup.stream for _, tup in expected} == {ACK, FAIL, RESET} & {*run.storm.streams["sink"]}

    run.send([(acker, tup) for tup in tuples])
    received = run.take(len(expected))
    for verdicts in received, expected:
        verdicts.sort(key=lambda verdict: verdict[0])
    assert_same(without_times(received), without_times(expected))
    run.stop()


def test_a_jvm_spouts_trees_end_only_when_the_last_jvm_bolt_says(mixed_run):
    run = mixed_run(RelayJob, {"source", "sink"})
    acker, spout, relay = (run.tasks[name][0] for name in ("__acker", "source", "relay"))
    rng = random.Random(6)
    roots = [random_long(rng) for _ in range(200)]
    # Each tuple is in two trees, as after a join.
    for pair in zip(roots[::2], roots[1::2], strict=True):
        anchors = {root: random_long(rng) for root in pair}
        inits = [[root, edge, Integer(spout)] for root, edge in anchors.items()]
        run.send([(relay, StormTuple.of(spout, "default", anchors, ["key", 1]))])
        run.send([(acker, StormTuple.of(spout, INIT, {}, values)) for values in inits])

    relayed = run.take(len(roots) // 2)
    assert [tup.stream for _, tup in relayed] == ["default"] * len(relayed)
    failing = set(roots[::3])
    for sink, tup in relayed:
        for root, edge in tup.anchors.items():
            stream, values = (FAIL, [root]) if root in failing else (ACK, [root, edge])
            run.send([(acker, StormTuple.of(sink, stream, {}, values))])

    verdicts = {int(tup.values[0][1]): (task, tup.stream) for task, tup in run.take(len(roots))}
    assert verdicts == {root: (spout, FAIL if root in failing else ACK) for root in roots}
    run.stop()


def test_our_spout_and_bolts_with_storms_acker(mixed_run, shell):
    verdicts = shell.folder / "verdicts.txt"
    verdicts.touch()
    run = mixed_run(TrackedJob, {"__acker"})

    def play_the_acker():
        messages = run.server.poll(1000)
        assert {task for task, _ in messages} <= {*run.tasks["__acker"]}
        run.client.send(run.storm.acker([payload for _, payload in messages]))
        return verdicts.read_text().count("\n") >= COUNT

    until(play_the_acker, lambda: run.log)
    expected = [f"{'ack' if number % 7 else 'fail'} {number}" for number in range(1, COUNT + 1)]
    assert sorted(verdicts.read_text().splitlines()) == sorted(expected)
    run.stop(after_failures=True)
