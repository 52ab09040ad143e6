from unittest.mock import patch

import pytest
from twisted.internet.testing import MemoryReactorClock

from support.rig import bolt, place, source, topology
from txstorm.topology.layout import Layout
from txstorm.watch import exposure
from txstorm.worker.worker import Worker


def test_a_worker_shows_itself_to_top_only_once_its_port_listens():
    layout = Layout(topology(numbers=source([]).spec()), {"txstorm.watch.port": 9100})
    assignment = place(layout, list(layout.components))
    reactor, ports = MemoryReactorClock(), []
    worker = Worker(reactor, layout, *assignment.executors, assignment)

    def serve_locally(path, status):
        ports.extend(port for port, *_ in reactor.tcpServers)

    with (
        patch("txstorm.watch.local_runs.serve_locally", serve_locally),
        patch("txstorm.worker.snapshot.Inspector"),
    ):
        exposure.expose(reactor, worker, "socket")
    assert ports == [9100]


@pytest.mark.parametrize(("host", "message"), [("127.0.0.1", "row 7"), ("0.0.0.0", None)])
def test_a_port_that_other_machines_can_reach_has_no_exceptions_message(rig, host, message):
    def process(self, tup):
        raise ValueError(f"row {tup.values.n}")

    numbers = source([7], finish=False, tracked=False).spec()
    job = topology(numbers=numbers, bad=bolt(process, exit_on_exception=False).spec(inputs=numbers))
    rig.start(job, conf={"txstorm.watch.port": 9100, "txstorm.watch.host": host})
    with (
        patch("txstorm.watch.endpoints.serve_status") as serve,
        patch("txstorm.worker.executors.sampler.Thread"),
    ):
        exposure.expose(None, rig.workers[0], None)
        status = serve.call_args.args[-1]()
    (raised,) = [one for executor in status.executors for one in executor.raised]
    assert (raised.type, raised.message) == ("ValueError", message)
