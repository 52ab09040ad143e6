"""A stream decodes to the same frames however it is split, and no more than one is ever held."""

from itertools import cycle

import atheris
import harness

with atheris.instrument_imports(include=["txstorm"]):
    from txstorm.wire.frames import MAX_TOKEN_BYTES, FrameError, MessageBatch, MessageDecoder

MAX_PAYLOAD = 1024
HEADER = 6


def decode(stream: bytes, read_sizes: list[int], authenticated: bool) -> list[object]:
    decoder = MessageDecoder(MAX_PAYLOAD, authenticated=authenticated)
    events: list[object] = []
    sizes, start = cycle(read_sizes), 0
    try:
        while start < len(stream):
            end = start + next(sizes)
            for frame in decoder.feed(stream[start:end]):
                if isinstance(frame, MessageBatch):
                    messages = [(message.task, message.message) for message in frame]
                    assert len(messages) == len(frame)
                    events += messages
                else:
                    events.append(frame)
                    decoder.authenticated = True  # As the end of a handshake does, in mid-read.
            assert decoder.buffered < HEADER + max(MAX_PAYLOAD, MAX_TOKEN_BYTES)
            start = end
    except FrameError as error:
        events.append(str(error))
    return [*events, decoder.skipped]


def check(data: bytes) -> None:
    """The first byte says whether the peer is authenticated, and the next three size the reads."""
    if len(data) > 4:
        authenticated, stream = bool(data[0] & 1), data[4:]
        whole = decode(stream, [len(stream)], authenticated)
        assert decode(stream, [size + 1 for size in data[1:4]], authenticated) == whole


streams = [row["hex"] for row in harness.vectors("streams") + harness.vectors("backpressure")]
streams += ["".join(row.get("batches", [])) for row in harness.vectors("batches")]
harness.run(check, [bytes.fromhex(f"0{flag}000620{text}") for text in streams for flag in (0, 1)])
