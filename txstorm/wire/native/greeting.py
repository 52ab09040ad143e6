"""How two workers tell each other which topology they run, in messages to task 0.

Workers that differ may share no other message, so a greeting must stay readable by every release:
`MAGIC`, then a JSON object. Fields may be added, and a reader ignores those that it does not know.
"""

from collections.abc import Mapping
from typing import Annotated

import msgspec

MAGIC = b"txstorm greeting "
MAX_BYTES = 64 * 1024  # The least frame limit that a peer can have.
MAX_OVERHEARD = 64
_MAX_FACT_BYTES = MAX_BYTES - 2048  # The rest is for the other fields.


class Greeting(msgspec.Struct, frozen=True):
    """Says how things stand, as an envelope does, so the next greeting makes up for a lost one."""

    address: Annotated[str, msgspec.Meta(max_length=300)]  # The sender's.
    fingerprint: int
    heard: int | None = None
    """The receiver's fingerprint, once the sender has found it equal or can name the difference."""
    wants_answer: bool = False
    facts: dict[str, str] = {}
    """The sender's topology, as text. It is sent only to a receiver that is known to differ."""
    has_all_facts: bool = False
    overheard: list[int] = []
    """The incarnations in envelopes that have lately reached the sender, from anyone."""


def fit(facts: Mapping[str, str]) -> dict[str, str]:
    """The first of `facts`, as many as a greeting has room for."""
    kept, size = {}, 0
    for subject, value in facts.items():
        size += len(msgspec.json.encode({subject: value}))
        if size > _MAX_FACT_BYTES:
            break
        kept[subject] = value
    return kept


def encode(greeting: Greeting) -> bytes:
    return MAGIC + msgspec.json.encode(greeting)


def is_greeting(payload: bytes) -> bool:
    return payload.startswith(MAGIC)


def decode(payload: bytes) -> Greeting:
    """Read a payload that `is_greeting`. Raises `msgspec.DecodeError`."""
    if len(payload) > MAX_BYTES:
        raise msgspec.DecodeError(f"a greeting of {len(payload)} bytes is too long")
    try:
        return msgspec.json.decode(payload.removeprefix(MAGIC), type=Greeting)
    except (RecursionError, UnicodeDecodeError) as error:
        raise msgspec.DecodeError(f"not a greeting: {type(error).__name__}") from None
