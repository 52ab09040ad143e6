"""Only a peer that knows the secret gets a message through. test_messages.py also runs on SASL."""

from interop.harness.direction import Direction, sasl
from support.processes import until

INTRUSION = [(1, b"from a stranger")]


def test_a_secret_and_a_name_of_any_length(direction):
    # Long enough that a Base64 encoder which wraps its lines would show.
    direction.link(sasl("s3cret:" * 30) | {"topology.name": "a-long-name-" * 10})


def test_the_wrong_secret(direction, ours):
    server = direction.receiver.server(sasl("right"))
    client = direction.sender.client(server.port, sasl("wrong"))
    until(lambda: client.send(INTRUSION) or "secret" in ours.log, lambda: ours.log)
    client.send(INTRUSION)
    direction.join(server, sasl("right"))
    if direction.sender.is_ours:
        assert not client.is_ready()


def test_a_storm_client_with_no_secret(ours, theirs):
    server = ours.server(sasl())
    client = theirs.client(server.port)
    client.await_link(server)
    client.send(INTRUSION)
    until(lambda: "authentication is on here but off there" in ours.log, lambda: ours.log)
    Direction(theirs, ours).join(server, sasl())


def test_authentication_on_at_the_client_only(direction, ours):
    server = direction.receiver.server()
    direction.sender.client(server.port, sasl() | {"txstorm.messaging.handshake.timeout.secs": 0.5})
    here, there = ("on", "off") if direction.sender.is_ours else ("off", "on")
    until(lambda: f"authentication is {here} here" in ours.log, lambda: ours.log)
    assert f"{there} there" in ours.log
