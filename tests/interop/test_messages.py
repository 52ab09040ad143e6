"""Task messages cross a link whole and in order, whenever each end starts."""

import random

from interop.harness.direction import HELLO, assert_same
from interop.harness.ends import NETTY
from interop.harness.network import new_port
from support.processes import until


def numbered(count):
    return [(number % 7, b"%d" % number) for number in range(count)]


def test_every_task_and_payload_size(direction, conf):
    client, server = direction.link(conf)
    rng = random.Random(1)
    sizes = [0, 1, 255, 256, 65535, 65536, 262_135, 262_136, 262_137]  # A batch is 262,144 bytes.
    messages = [(task, rng.randbytes(size)) for task in (0, 255, 256, 32767) for size in sizes]
    client.send(messages)
    assert_same(server.take(len(messages)), messages)


def test_a_million_messages_keep_their_order(direction):
    client, server = direction.link()
    messages = numbered(1_000_000) + HELLO
    client.send(messages)
    assert_same(server.take(len(messages)), messages)


def test_messages_sent_one_at_a_time_keep_their_order(direction, conf):
    client, server = direction.link(conf)
    messages = numbered(20_000)
    client.send(messages, step=1)
    assert_same(server.take(len(messages)), messages)


def test_ten_megabytes_in_one_message(direction, conf):
    client, server = direction.link(conf | {NETTY + "buffer_size": 100_000})
    messages = [*HELLO, (2, random.Random(2).randbytes(10 * 2**20)), *HELLO]
    client.send(messages)
    assert_same(server.take(3), messages)


def test_clients_that_share_a_server_each_keep_their_order(direction):
    first, server = direction.link()
    clients = {1: first, 2: direction.join(server), 3: direction.join(server)}
    payloads = [b"%d" % number for number in range(5000)]
    for start in range(0, len(payloads), 500):
        for task, client in clients.items():
            client.send([(task, payload) for payload in payloads[start : start + 500]])
    received = server.take(len(clients) * len(payloads))
    for task in clients:
        assert_same([payload for target, payload in received if target == task], payloads)


def test_what_was_sent_before_a_close_arrives(direction):
    client, server = direction.link()
    messages = numbered(1000)
    client.send(messages)
    client.close()
    assert_same(server.take(len(messages)), messages)


def test_the_server_starts_late(direction, conf):
    port = new_port()
    client = direction.sender.client(port, conf)
    early = [(1, b"early")]
    client.send(early)
    until(client.has_failed_to_connect)
    assert not client.is_ready()

    server = direction.receiver.server(conf, port)
    client.await_link(server)
    client.send(HELLO)
    expected = early + HELLO if direction.sender.is_ours else HELLO  # Storm's client drops it.
    assert server.take(len(expected)) == expected


def test_the_server_restarts(direction, conf):
    client, server = direction.link(conf)
    for _ in range(2):
        server.close()
        until(lambda: not client.is_ready())
        server = direction.receiver.server(conf, server.port)
        client.await_link(server, again=True)
        messages = numbered(100)
        client.send(messages)
        assert server.take(len(messages)) == messages


def test_our_client_keeps_messages_while_storm_restarts(ours, theirs, conf):
    server = theirs.server(conf)
    client = ours.client(server.port, conf)
    client.await_link(server)
    server.close()
    until(lambda: not client.is_ready())
    messages = numbered(1000)
    client.send(messages)
    assert theirs.server(conf, server.port).take(len(messages)) == messages
