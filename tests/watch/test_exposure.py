from unittest.mock import patch

from twisted.internet.testing import MemoryReactorClock

from support.rig import place, source, topology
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

    with patch.multiple(exposure, serve_locally=serve_locally), patch.object(exposure, "Inspector"):
        exposure.expose(reactor, worker, "socket")
    assert ports == [9100]
