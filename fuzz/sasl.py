"""Whatever a peer sends, each role raises only its own error, and needs the secret to complete."""

import re
from contextlib import suppress

import atheris
import harness

with atheris.instrument_imports(include=["txstorm"]):
    from txstorm.wire.frames import Control, Frame, SaslToken
    from txstorm.wire.sasl import AuthenticationError, Handshake, SaslClient, SaslServer

# Tokens are separated, not framed, so that a mutation that changes a length still reaches them.
SEPARATOR = b"\xff\xff"
CONTROLS = {control.serialize(): control for control in Control}
ROWS = harness.vectors("sasl")
RECORDED = next(row for row in ROWS if row["authenticated"])
TEXT = "".join(frame.get("text", "") for frame in RECORDED["frames"])
SERVER_NONCE, *_, CLIENT_NONCE = re.findall(rb'nonce="(.*?)"', TEXT.encode())


def completes(handshake: Handshake, frames: list[Frame]) -> bool:
    handshake.start()
    for frame in frames:
        with suppress(AuthenticationError):
            handshake.receive(frame)
    return handshake.complete


def roles(secret: str) -> list[Handshake]:
    client = SaslClient(RECORDED["client_topology"], secret, CLIENT_NONCE)
    return [client, SaslServer(secret, SERVER_NONCE)]


def check(data: bytes) -> None:
    frames: list[Frame] = [CONTROLS.get(part) or SaslToken(part) for part in data.split(SEPARATOR)]
    for handshake in roles(RECORDED["server_secret"]):
        completes(handshake, frames)
    for handshake in roles("a secret that no recording used"):
        assert not completes(handshake, frames)


seeds = [
    SEPARATOR.join(
        frame["text"].encode() if "text" in frame else bytes.fromhex(frame.get("hex", ""))
        for frame in row["frames"]
        if frame["from"] == sender
    )
    for row in ROWS
    for sender in ("client", "server")
]
harness.run(check, seeds)
