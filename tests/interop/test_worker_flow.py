"""A real worker and a JVM slow each other down, one task at a time."""

import pytest

from interop.harness.their_topology import StormTuple
from interop.jobs.gated import GatedJob
from support.processes import until

SMALL_QUEUES = {"topology.executor.receive.buffer.size": 64}


def send(run, task, numbers):
    (source,) = run.tasks["source"]
    run.send([(task, StormTuple.of(source, "default", {}, [number])) for number in numbers])


def numbers_for(sink, received):
    return [int(tup.values[0][1]) for task, tup in received if task == sink]


def assert_both_sinks_get(run, numbers):
    received = run.take(2 * len(numbers))
    for sink in run.tasks["sink"]:
        assert numbers_for(sink, received) == list(numbers)


def test_a_slow_task_loses_nothing_and_holds_up_no_other(mixed_run, shell):
    run = mixed_run(GatedJob, {"source", "sink"}, SMALL_QUEUES)
    slow, quick = run.tasks["gate"]
    send(run, slow, range(2000))
    send(run, quick, range(-10, 0))
    assert_both_sinks_get(run, range(-10, 0))
    shell.write("open", "")
    assert_both_sinks_get(run, range(2000))
    run.stop()


@pytest.mark.needs("backpressure")
def test_a_slow_task_raises_backpressure_for_itself_alone(mixed_run, theirs, shell):
    run = mixed_run(GatedJob, {"source", "sink"}, SMALL_QUEUES)
    slow, quick = run.tasks["gate"]
    send(run, slow, range(500))
    until(lambda: run.client.backpressured() == {slow}, run.client.backpressured)
    send(run, quick, range(10))
    assert_both_sinks_get(run, range(10))
    latecomer = theirs.client(run.port)
    until(lambda: latecomer.backpressured() == {slow}, latecomer.backpressured)
    assert run.client.backpressured() == {slow}

    shell.write("open", "")
    assert_both_sinks_get(run, range(500))
    for client in run.client, latecomer:
        until(lambda client=client: not client.backpressured())
    run.stop()


@pytest.mark.needs("load")
def test_a_slow_task_is_reported_as_loaded(mixed_run, shell):
    run = mixed_run(GatedJob, {"source", "sink"}, SMALL_QUEUES)
    slow, quick = run.tasks["gate"]
    send(run, slow, range(500))
    until(lambda: run.client.loads().get(slow) == 1, run.client.loads)
    assert run.client.loads()[quick] == 0
    shell.write("open", "")
    assert_both_sinks_get(run, range(500))
    run.stop()


@pytest.mark.needs("backpressure")
def test_the_worker_holds_back_from_a_full_jvm_task_alone(mixed_run):
    run = mixed_run(GatedJob, {"source", "sink"})
    _, quick = run.tasks["gate"]
    full, free = run.tasks["sink"]
    received = []

    def pass_one_number():
        number = len(numbers_for(free, received))
        send(run, quick, [number])
        while number not in numbers_for(free, received):
            received.extend(run.take(1))
        return number + 1 - len(numbers_for(full, received))

    pass_one_number()  # The worker has linked.
    run.server.report_backpressure([full], [free])
    until(lambda: pass_one_number() >= 10)  # The report has reached it.
    held = pass_one_number()
    assert [pass_one_number() for _ in range(50)] == [*range(held + 1, held + 51)]

    run.server.report_backpressure([], [full, free])
    received += run.take(held + 50)
    assert numbers_for(full, received) == numbers_for(free, received)
    run.stop()
