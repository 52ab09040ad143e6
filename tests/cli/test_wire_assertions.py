"""The wire commands as a test's assertions: their verdicts, names, transports and proxy."""

import json
import os
import re
import socket
import subprocess
from functools import reduce
from operator import xor

import pytest

from support.guides import follow, wire_examples
from support.processes import PATIENCE, WORDCOUNT, free_ports
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.kryo import Kryo
from txstorm.worker import Address

pytestmark = pytest.mark.large

PATIENT = "--deadline", PATIENCE
GOOD = MessageBatch.pack([TaskMessage(3, Kryo("2.8.8").dump_tuple(1, 4, {}, ["a"]))]).frames
UNREADABLE = MessageBatch.pack([TaskMessage(3, b"\xff")]).frames


def serve(shell, command, *options, **keywords):
    process = shell.start("txstorm", "wire", command, "--json", *options, **keywords)
    process.expect("listening on")
    return process, re.search(r"listening on (\S+)\n", process.err)[1]


def records(process):
    return list(map(json.loads, process.out.splitlines()))


def test_the_guide_tests_a_worker(shell):
    output = follow(shell, "Send a worker tuples, and see its output and acks")
    assert reduce(xor, map(int, re.findall(r"-?\d{12,}", output))) == 22


def test_the_guide_puts_a_proxy_between_workers(shell):
    follow(shell, "Put a proxy between two workers")
    assert "to 2\n" in (shell.folder / "rest.log").read_text()
    assert len(wire_examples()) == 4, "a new example needs a test; tests/interop runs tcpdump's"


@pytest.mark.parametrize(
    ("data", "options", "status", "errors"),
    [
        (GOOD * 3, ["--count=2"], 1, {"count": 1}),
        (GOOD + UNREADABLE, [], 1, {"bad_tuple": 1}),
        (GOOD + GOOD[:-1], [], 1, {"bad_frame": 1}),
        (UNREADABLE + GOOD * 3, ["--count=2", "--lenient"], 0, {"bad_tuple": 1}),
    ],
    ids=["too many", "unreadable", "cut off", "lenient"],
)
def test_listens_verdict(shell, data, options, status, errors):
    listener, address = serve(shell, "listen", *PATIENT, *options)
    with socket.create_connection(Address.parse(address)) as peer:
        name = f"{Address(*peer.getsockname())} > {address}"
        peer.sendall(data)
    assert listener.wait().status == status
    *others, totals = records(listener)
    assert (totals["errors"], totals["ok"]) == (errors, status == 0)
    assert {each["connection"] for each in others if each.get("kind") != "count"} == {name}


def test_listen_names_an_unfinished_frame_and_its_ipv6_connection(shell):
    options = "--count=1", "-o", "txstorm.messaging.bind.host=::1"
    listener, address = serve(shell, "listen", *PATIENT, *options)
    with socket.create_connection(Address.parse(address)) as peer:
        name = f"[::1]:{peer.getsockname()[1]} > {address}"
        peer.sendall(GOOD + GOOD[:8])
        assert listener.wait().status == 1
    _, error, _ = records(listener)
    assert (error["kind"], error["connection"]) == ("bad_frame", name)
    assert "stuck 8 bytes into a frame" in error["text"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")
def test_output_that_cannot_be_written_ends_listen(shell):
    with open("/dev/full", "wb") as full:
        listener, address = serve(shell, "listen", "--lenient", stdout=full)
    with socket.create_connection(Address.parse(address)) as peer:
        peer.sendall(GOOD)
        assert listener.wait().status == 1
    assert listener.err.endswith("txstorm: cannot write the records: No space left on device\n")


def test_each_command_ends_at_its_deadline(shell):
    (port,) = free_ports(1)
    nobody = f"127.0.0.1:{port}"
    expected = {
        ("listen", "--count=0"): (0, {}),
        ("proxy", nobody, "--count=1"): (1, {"count": 1}),
        ("send", nobody): (1, {"fatal": 1}),
        ("decode",): (1, {"fatal": 1}),
    }
    for arguments, verdict in expected.items():
        command = "txstorm", "wire", *arguments, "--json", "--deadline=0.1"
        process = shell.start(*command, stdin=subprocess.PIPE)
        with process.popen.stdin:
            assert (process.wait().status, records(process)[-1]["errors"]) == verdict


def test_send_and_listen_use_the_configured_transport(shell):
    zeromq = "-o", "storm.messaging.transport=txstorm.plugins.zeromq.Context"
    listener, address = serve(shell, "listen", *zeromq, *PATIENT, "--count=1", "--raw")
    with socket.create_connection(Address.parse(address)) as peer:
        assert peer.recv(1) == b"\xff"  # ZeroMQ speaks first.
    lines = shell.write("lines", '{"task": 3, "text": "hi"}')
    assert shell.run("txstorm", "wire", "send", address, lines, *zeromq, *PATIENT).status == 0
    assert (listener.wait().status, records(listener)[0]["hex"]) == (0, "6869")


def test_the_proxy_takes_orders_and_its_own_cut_is_no_error(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        target = Address(*server.getsockname())
        proxy, address = serve(shell, "proxy", target, "--control=-", stdin=subprocess.PIPE)

        def order(text):
            proxy.popen.stdin.write(f"{text}\r\n".encode())
            proxy.popen.stdin.flush()
            proxy.expect(f"done: {text}")

        with proxy.popen.stdin, socket.create_connection(Address.parse(address)) as client:
            link, _ = server.accept()
            order("stall")
            client.sendall(GOOD + GOOD[:4])
            order("split 1")
            order("delay 0.001")
            order("resume")
            with link, link.makefile("rb") as stream:
                assert stream.read(len(GOOD) + 4) == GOOD + GOOD[:4]
                order("cut")
                assert stream.read() == b""
    proxy.popen.terminate()
    assert proxy.wait().status == 0
    shown = [each.get("fault", each["frame"]) for each in records(proxy)]
    assert shown == ["stall", "resume", "tuple", "cut", "totals"]


def test_each_writer_of_a_named_pipe_can_give_an_order(shell):
    os.mkfifo(pipe := shell.folder / "orders")
    proxy, _ = serve(shell, "proxy", Address("127.0.0.1", *free_ports(1)), "--control", pipe)
    for order in "stall", "resume":
        assert shell.run("sh", "-c", f"echo {order} > orders").status == 0
        proxy.expect(f"done: {order}")


def test_the_proxy_fails_if_a_client_dies_in_a_frame(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        proxy, address = serve(shell, "proxy", Address(*server.getsockname()))
        with socket.create_connection(Address.parse(address)) as client:
            client.sendall(GOOD + GOOD[:4])
        with server.accept()[0] as link, link.makefile("rb") as stream:
            assert stream.read() == GOOD + GOOD[:4]
    proxy.expect("4 bytes into that frame")
    proxy.popen.terminate()
    assert (proxy.wait().status, records(proxy)[-1]["errors"]) == (1, {"bad_frame": 1})


def test_the_proxy_refuses_to_be_its_own_target_by_another_name(shell):
    (port,) = free_ports(1)
    options = "--port", port, "-o", "txstorm.messaging.bind.host=localhost", "--deadline=0"
    proxy = shell.run("txstorm", "wire", "proxy", f"127.0.0.1:{port}", *options)
    assert (proxy.status, "give it another --port" in proxy.err) == (1, True)


def test_the_proxy_loses_nothing_that_is_sent_before_its_server_listens(shell):
    target = Address("127.0.0.1", *free_ports(1))
    proxy, address = serve(shell, "proxy", target)
    with socket.create_connection(Address.parse(address)) as client:
        client.sendall(GOOD)
    proxy.expect(f"waiting for {target}")
    with socket.create_server(target) as server, server.accept()[0] as link:
        assert link.recv(len(GOOD) + 1, socket.MSG_WAITALL) == GOOD


def test_a_connection_that_reaches_no_server_is_not_one_of_the_first(shell):
    target = Address("127.0.0.1", *free_ports(1))
    proxy, address = serve(shell, "proxy", target, "--cut=3", "--first=1")
    socket.create_connection(Address.parse(address)).close()
    proxy.expect("unreachable")
    with socket.create_server(target) as server:
        for expected in GOOD[:3], GOOD:
            with socket.create_connection(Address.parse(address)) as client:
                client.sendall(GOOD)
                with server.accept()[0] as link, link.makefile("rb") as stream:
                    assert stream.read(len(GOOD)) == expected


def test_a_slow_proxy_passes_all_of_an_authenticated_link_and_counts_it(shell):
    conf = {
        "storm.messaging.netty.authentication": True,
        "storm.zookeeper.topology.auth.payload": "hunter2",
        "txstorm.messaging.handshake.timeout.secs": PATIENCE,
        "txstorm.storm.protocol": True,
    }
    common = "--config", shell.write("conf", json.dumps(conf)), "--topology", WORDCOUNT, *PATIENT
    listener, address = serve(shell, "listen", *common, "--count=500")
    faults = "--delay=0.01", "--split=100", "--stall=0.05", "--stall-at=1000"
    proxy, address = serve(shell, "proxy", address, *common, *faults)
    line = '{"task": "split", "source": "lines", "values": ["a b"]}\n'
    sender = shell.run("txstorm", "wire", "send", address, shell.write("in", line * 500), *common)
    proxy.popen.terminate()
    assert (sender.status, listener.wait().status, proxy.wait().status) == (0, 0, 0)
    *frames, totals = records(proxy)
    assert {each["from"] for each in frames if each["frame"] == "sasl_token"} == {
        "client",
        "server",
    }
    assert [each["at"] for each in frames if each["frame"] == "fault"] == [1000, 1000]
    assert totals["messages"] == 500
