"""Why a link fails, in the words of both the worker's log and `txstorm wire`.

Nothing in Storm's protocol negotiates or explains, so most causes are inferred: from the first
bytes that a peer sends, or from how far a handshake got. "Here" is this end, "there" the other.
"""

import re

from txstorm.config import KEYS
from txstorm.errors import TransportError
from txstorm.wire.frames import Control

REFUSED = "the connection was refused: nothing listens there"
_SAME_SECRET = f"{KEYS['secret']} must be the same at both ends"
SECRET_REFUSED = f"the server refused our secret: {_SAME_SECRET}"
SECRET_UNANSWERED = f"the link broke, or the server did not accept our secret: {_SAME_SECRET}"
SASL_HERE_ONLY = f"{KEYS['authentication']} is on here but off there"
SASL_THERE_ONLY = f"{KEYS['authentication']} is off here but on there"
SASL_UNANSWERED = f"{KEYS['authentication']} is on here, and may be off there"
TLS_HERE_ONLY = f"{KEYS['tls']} is on here but off there"
TLS_THERE_ONLY = f"{KEYS['tls']} is off here but on there"
TLS_UNANSWERED = f"{KEYS['tls']} is on here, and may be off there"
TLS_SUSPECTED = f"{KEYS['tls']} may be on there only"
CERTIFICATE_UNANSWERED = "our certificate may not be trusted there"

PROBE = Control.END_OF_BATCH.serialize() * 2 + Control.SASL_START.serialize()
"""Asks a server whether it wants SASL. No real client opens so, and it holds no message."""

TLS_ALERT = b"\x15\x03\x03\x00\x02\x02\x0a"
"""A fatal `unexpected_message`, from which a plain client can tell that it met TLS."""

_TLS_RECORD = re.compile(rb"[\x15\x16](\x03|\Z)")
# These also read as frames for tasks 5635 and 5379, so they match as much as is fixed.
_HELLO_OR_ALERT = re.compile(
    rb"\x16\x03[\x00-\x03]..\x01\x00..\x03[\x01-\x03]|\x15\x03[\x00-\x03]\x00\x02[\x01\x02].",
    re.DOTALL,
)


class TlsError(TransportError):
    """TLS failed. The text never holds a password, or anything that the peer wrote."""


def opens_tls(first_bytes: bytes) -> bool:
    return _HELLO_OR_ALERT.match(first_bytes) is not None


def may_be_tls(first_bytes: bytes) -> bool:
    return _TLS_RECORD.match(first_bytes) is not None


def explain_dialect(what: str, storm: str, likely: list[str]) -> str:
    """Say that `what` does not read as Storm `storm`'s, but does as that of each of `likely`."""
    fix = f"it reads as Storm {' or '.join(likely)}" if likely else "name the peer's release there"
    return f"{what}: likely the wrong Kryo dialect: {KEYS['storm_version']} is {storm}; {fix}"
