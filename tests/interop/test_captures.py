"""`txstorm wire` on the link between two real ends of Storm's: tcpdump's capture, and the proxy."""

import json

from interop.harness.direction import sasl
from interop.harness.network import HOST, new_port
from interop.harness.releases import has
from interop.harness.their_topology import StormTuple, TheirTopology
from interop.jobs import relay
from support.guides import follow
from support.processes import until
from txstorm.topology.layout import Layout

CLIENTS, TUPLES = 3, 500


class Traffic:
    """Several of Storm's clients send numbered tuples to its server."""

    def __init__(self, shell, jvm, theirs, conf):
        self._shell, self._theirs, self._conf = shell, theirs, conf
        self.options = "--json", "--storm", jvm.version, "--topology", relay.__file__
        layout = Layout(
            relay.RelayJob, {"txstorm.storm.version": jvm.version, "topology.acker.executors": 1}
        )
        self._storm = TheirTopology(jvm, layout)
        self.server = theirs.server(conf)

    def pass_through(self, port):
        tasks, clients = self._storm.tasks, []
        for source in tasks["source"][:CLIENTS]:
            tuples = [StormTuple.of(source, "default", {}, ["é" * 99, n]) for n in range(TUPLES)]
            messages = [(tasks["relay"][0], each) for each in self._storm.serialize(tuples)]
            clients.append(client := self._theirs.client(port, self._conf))
            client.await_link(self.server)
            client.send(messages)
            assert self.server.take(TUPLES) == messages
        return clients

    def check(self, output):
        """Return the kinds of frame that the server sent."""
        *records, totals = map(json.loads, output.splitlines())
        numbers = {}
        for record in records:
            if record["frame"] == "tuple":
                assert (record["source_name"], record["fields"]) == ("source", ["key", "number"])
                numbers.setdefault(record["connection"], []).append(record["values"][1])
        assert list(numbers.values()) == [list(range(TUPLES))] * CLIENTS
        # The harness probes an old release's link with messages to task 0 that are no tuples.
        probes = sum(record.get("task") == 0 for record in records)
        assert totals["errors"] == ({"bad_tuple": probes} if probes else {})
        return {record["frame"] for record in records if record["from"] == "server"}


def test_tcpdumps_capture_of_storm(shell, jvm, theirs, conf):
    traffic = Traffic(shell, jvm, theirs, conf)
    port = traffic.server.port
    options = "-B", 32768, "-U", "-i", "any" if conf else "lo"
    with (shell.folder / "link.pcap").open("wb") as capture:
        tcpdump = shell.start("tcpdump", *options, "-w", "-", "port", port, stdout=capture)
    tcpdump.expect("listening on")
    clients = traffic.pass_through(port)
    if reports := has(jvm.version, "load"):
        traffic.server.report_load({1: 0.5})
        until(lambda: all(client.loads() for client in clients))

    def decode(*more):
        return shell.run("txstorm", "wire", "decode", "link.pcap", *traffic.options, *more).out

    last, times = ('"load"', CLIENTS) if reports else ('"tuple"', CLIENTS * TUPLES)
    until(lambda: decode().count(last) >= times, lambda: tcpdump.err)  # tcpdump writes in blocks.
    tcpdump.popen.terminate()
    assert tcpdump.wait().status == 0
    from_server = traffic.check(decode())
    assert ("load" in from_server, "sasl_complete" in from_server) == (reports, bool(conf))


def test_the_proxy_between_storms_client_and_server(shell, jvm, theirs):
    traffic, port = Traffic(shell, jvm, theirs, sasl()), new_port()
    command = "txstorm", "wire", "proxy", f"{HOST}:{traffic.server.port}", "--port", port
    proxy = shell.start(*command, *traffic.options, "--split=1000", "--delay=0.005")
    proxy.expect("listening on")
    traffic.pass_through(port)
    proxy.popen.terminate()
    assert "sasl_complete" in traffic.check(proxy.wait().out)


def test_the_guides_capture(shell):
    follow(shell, "Read a packet capture")
