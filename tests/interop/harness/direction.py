"""Which side sends, and which receives."""

from typing import Any, NamedTuple

from interop.harness.ends import NETTY

HELLO = [(1, b"hello")]


def sasl(secret="-4812:77215"):
    return {NETTY + "authentication": True, "storm.zookeeper.topology.auth.payload": secret}


class Direction(NamedTuple):
    sender: Any
    receiver: Any

    def link(self, conf=()):
        """A client and its server, between which a message has passed."""
        server = self.receiver.server(conf)
        return self.join(server, conf), server

    def join(self, server, conf=()):
        """Another client. Its message must be the next that the server receives."""
        client = self.sender.client(server.port, conf)
        client.await_link(server)
        client.send(HELLO)
        assert server.take(1) == HELLO
        return client


def assert_same(received, sent):
    """Names the first difference, since pytest takes too long to compare lists this large."""
    for position, (one, other) in enumerate(zip(received, sent, strict=True)):
        if one != other:
            raise AssertionError(f"item {position} is {one!r:.600}, not {other!r:.600}")
