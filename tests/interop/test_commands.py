"""`txstorm wire` stands in for either end of a link to a JVM."""

import json
import socket

import pytest

from interop.harness.direction import sasl
from interop.harness.network import HOST, new_port
from interop.harness.releases import release
from interop.harness.their_topology import StormTuple, TheirTopology
from interop.jobs.relay import RelayJob
from support.processes import PATIENCE, until
from txstorm.topology.layout import Layout
from txstorm.wire.java import Integer

PATIENT = {"txstorm.messaging.handshake.timeout.secs": PATIENCE}  # A cold JVM is slow to answer.


class Sample:
    """One tuple, as Storm holds it and as the commands write it."""

    def __init__(self, jvm):
        conf = {"txstorm.storm.version": jvm.version, "topology.acker.executors": 1}
        self.storm = TheirTopology(jvm, Layout(RelayJob, conf))
        source = self.storm.tasks["source"][0]
        self.tuple = StormTuple.of(source, "default", {11: -22}, [["é", 1.5], Integer(7)])
        self.messages = [(3, *self.storm.serialize([self.tuple]))]
        self.record = {
            "task": 3,
            "source": source,
            "stream": self.storm.streams["source"]["default"],
            "anchors": [[11, -22]],
            "values": [["é", 1.5], {"int": 7}],
        }

    def is_shown_in(self, output):
        return any(self.record.items() <= json.loads(line).items() for line in output.splitlines())


@pytest.fixture
def sample(jvm):
    return Sample(jvm)


@pytest.fixture
def wire(shell, jvm):
    def start(command, *arguments, conf=(), storm=jvm.version):
        config = shell.write("storm.yaml", json.dumps(PATIENT | dict(conf)))
        options = ["--storm", storm, "--config", config, "--json"]
        return shell.start("txstorm", "wire", command, *options, *arguments)

    return start


def test_send(wire, shell, theirs, sample):
    server = theirs.server(sasl())
    lines = shell.write("lines.json", json.dumps(sample.record))
    send = wire("send", f"{HOST}:{server.port}", lines, conf=sasl()).wait()
    assert send.status == 0, send.err
    ((task, payload),) = server.take(1)
    assert (task, sample.storm.deserialize([payload])) == (3, [sample.tuple])


def test_send_names_a_missing_secret(wire, shell, theirs, sample):
    server = theirs.server(sasl())
    lines = shell.write("lines.json", json.dumps(sample.record))
    send = wire("send", f"{HOST}:{server.port}", lines).wait()
    assert send.status == 1
    assert "authentication is off here but on there" in send.err


def test_listen(wire, theirs, sample):
    port = new_port()
    listen = wire("listen", "--port", port, "--count", 1)
    client = theirs.client(port)
    until(client.is_ready, lambda: listen.err)
    client.send(sample.messages)
    assert listen.wait().status == 0, listen.err
    assert sample.is_shown_in(listen.out)


def test_decode(wire, shell, jvm, theirs, sample):
    with socket.create_server((HOST, new_port())) as listener:
        client = theirs.client(listener.getsockname()[1])
        link, _ = listener.accept()
    with link, link.makefile("rb") as stream:
        until(client.is_ready)
        client.send(sample.messages)
        client.close()
        (shell.folder / "capture").write_bytes(stream.read())

    right = wire("decode", "capture").wait()
    assert right.status == 0, right.err
    assert sample.is_shown_in(right.out)
    other = "2.4.0" if release(jvm.version) >= (2, 6) else "2.8.8"
    wrong = wire("decode", "capture", storm=other).wait()
    assert wrong.status == 1
    assert "likely the wrong Kryo dialect" in wrong.err
