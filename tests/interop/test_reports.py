"""A server tells its clients of backpressure and load."""

import pytest

from interop.harness.direction import HELLO, Direction
from support.processes import until


def await_flags(client, tasks):
    until(lambda: client.backpressured() == set(tasks), client.backpressured)


@pytest.mark.needs("backpressure")
def test_backpressure_is_set_and_cleared_for_each_task(direction, conf):
    client, server = direction.link(conf)
    other = direction.join(server, conf)
    tasks = range(1, 300)
    for full in [2], [2, 64, 299], [64], tasks, []:
        server.report_backpressure(list(full), [task for task in tasks if task not in full])
        await_flags(client, full)
        await_flags(other, full)


@pytest.mark.needs("backpressure")
def test_a_new_client_is_told_of_backpressure(direction, conf):
    server = direction.receiver.server(conf)
    server.report_backpressure([3, 5], [4])
    await_flags(direction.sender.client(server.port, conf), [3, 5])


@pytest.mark.needs("backpressure")
def test_a_restarted_server_clears_the_flags_of_the_last(direction, conf):
    client, server = direction.link(conf)
    server.report_backpressure([3], [4])
    await_flags(client, [3])
    server.close()
    if direction.sender.is_ours:
        await_flags(client, [])  # Storm's client keeps them until it is told otherwise.
    server = direction.receiver.server(conf, server.port)
    server.report_backpressure([4], [3])
    client.await_link(server, again=True)
    await_flags(client, [4])


@pytest.mark.needs("load")
def test_each_load_report_replaces_the_last(direction, conf):
    client, server = direction.link(conf)
    for loads in {1: 0.0, 2: 1.0}, {2: 0.1, 3: 1 / 3}, {task: task / 300 for task in range(300)}:
        server.report_load(loads)
        until(lambda loads=loads: client.loads() == loads, client.loads)


@pytest.mark.needs("load")  # Storm 0.10's client ignores whatever it is sent.
def test_storm_is_sent_only_the_reports_that_it_knows(ours, theirs, jvm):
    client, server = Direction(theirs, ours).link()
    for _ in range(20):
        server.report_backpressure([1], [2])
        server.report_load({1: 0.5})
        client.send(HELLO)
        assert server.take(1) == HELLO
    about_the_link = [line for line in jvm.log.splitlines() if f":{server.port}" in line]
    assert [line for line in about_the_link if "Exception" in line] == []
