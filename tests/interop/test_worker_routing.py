"""A real worker takes a JVM's tuples, and sends its own where a JVM would."""

from collections import Counter

from interop.harness.direction import assert_same
from interop.harness.random_values import RandomValues
from interop.harness.their_topology import StormTuple
from interop.jobs.relay import RelayJob
from interop.jobs.tracked import COUNT, TrackedJob
from txstorm.wire.java import Float, Integer


def test_keys_keep_their_java_type_their_route_and_their_order(mixed_run):
    run = mixed_run(RelayJob, {"source", "sink"}, {"topology.worker.receiver.thread.count": 2})
    lookalikes = [Integer(-1), -1, Float(0.1), float(Float(0.1))]
    rng = RandomValues(4)
    keys = lookalikes + [rng.key()[0] for _ in range(300)]
    relays = run.storm.route([[key] for key in keys], run.tasks["relay"])
    sinks = run.storm.route([[key] for key in keys], run.tasks["sink"])
    assert sinks[0] != sinks[1]
    assert sinks[2] != sinks[3]

    sent, expected = [], []
    for number in range(4000):
        index, source = number % len(keys), rng.choice(run.tasks["source"])
        values = [keys[index], number]
        sent.append((relays[index], StormTuple.of(source, "default", {}, values)))
        expected.append((sinks[index], StormTuple.of(relays[index], "default", {}, values)))
    run.send(sent)

    def path(addressed):
        sink, tup = addressed
        return tup.task, sink

    # The sort is stable, so the order along each path is compared too.
    assert_same(sorted(run.take(len(sent)), key=path), sorted(expected, key=path))
    run.stop()


def test_shuffle_shares_tuples_evenly_among_jvm_tasks(mixed_run):
    conf = {"topology.acker.executors": 0, "topology.disable.loadaware.messaging": True}
    run = mixed_run(TrackedJob, {"fork", "judge"}, conf)
    received = run.take(COUNT)
    forks = run.tasks["fork"]
    assert Counter(task for task, _ in received) == dict.fromkeys(forks, COUNT // len(forks))
    assert sorted(int(tup.values[0][1]) for _, tup in received) == [*range(1, COUNT + 1)]
    run.stop()
