"""Storm's handshake: SASL DIGEST-MD5 (RFC 2831), with the parameters that its workers use.

    client: SASL_START
    server: a token with a nonce
    client: a token with its own nonce, and a digest of both and the secret
    server: a token with a second digest, then SASL_COMPLETE

Each end proves that it holds the secret. What follows is neither signed nor encrypted.
"""

import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable
from hashlib import md5
from hmac import compare_digest
from secrets import token_bytes

from txstorm.errors import TransportError
from txstorm.wire.frames import Control, Frame, SaslToken

_REALM = b"default"
_URI = b"null/default"
_FIRST_USE = b"00000001"
_QOP = b"auth"

_DIRECTIVE = re.compile(
    rb'[\s,]*+([\w-]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^\s",]++))\s*+(?:,|\Z)'
)
_WRONG_SECRET = "storm.zookeeper.topology.auth.payload must be the same at both ends"


class AuthenticationError(TransportError):
    """The handshake failed. The text never holds the secret, or anything that the peer wrote."""


class Handshake(ABC):
    """One end of one exchange. Write what `start` and `receive` return, until it is `complete`."""

    def __init__(self, secret: str, nonce: bytes | None) -> None:
        self.complete = False
        self._password = b64encode(secret.encode())
        self._nonce = nonce or b64encode(token_bytes(30))
        self._step: Callable[[Frame], bytes] = self._finished

    @abstractmethod
    def start(self) -> bytes:
        """Begin, on a new connection."""

    def receive(self, frame: Frame) -> bytes:
        """Take the peer's next frame. Raises `AuthenticationError`, after which nothing passes."""
        step, self._step = self._step, self._finished
        return step(frame)

    def _finished(self, frame: Frame) -> bytes:
        raise AuthenticationError("a frame came outside the SASL exchange")

    def _digests(self, user: bytes, nonce: bytes, client_nonce: bytes) -> tuple[bytes, bytes]:
        """Return the client's proof and the server's."""
        key = md5(b":".join([user, _REALM, self._password])).digest()
        session = [_hex_md5(key, nonce, client_nonce), nonce, _FIRST_USE, client_nonce, _QOP]
        return (
            _hex_md5(*session, _hex_md5(b"AUTHENTICATE", _URI)),
            _hex_md5(*session, _hex_md5(b"", _URI)),
        )


class SaslClient(Handshake):
    def __init__(self, topology_name: str, secret: str, nonce: bytes | None = None) -> None:
        super().__init__(secret, nonce)
        self._user = b64encode(topology_name.encode())
        self._server_proof = b""

    @property
    def awaiting_verdict(self) -> bool:
        """Whether our proof is out. A server that rejects it closes without a word."""
        return self._step == self._verify

    def start(self) -> bytes:
        self._step = self._respond
        return Control.SASL_START.serialize()

    def _respond(self, frame: Frame) -> bytes:
        challenge = _directives(frame, b"nonce")
        if _QOP not in re.split(rb"[\s,]+", challenge.get(b"qop", _QOP)):
            raise AuthenticationError("the server wants SASL signing, which Storm does not use")
        nonce = challenge[b"nonce"]
        proof, self._server_proof = self._digests(self._user, nonce, self._nonce)
        self._step = self._verify
        return SaslToken(
            b'charset=utf-8,username="%b",realm="%b",nonce="%b",nc=%b,cnonce="%b",'
            b'digest-uri="%b",maxbuf=65536,response=%b,qop=%b'
            % (self._user, _REALM, _escape(nonce), _FIRST_USE, self._nonce, _URI, proof, _QOP)
        ).serialize()

    def _verify(self, frame: Frame) -> bytes:
        if not compare_digest(_directives(frame, b"rspauth")[b"rspauth"], self._server_proof):
            raise AuthenticationError(f"the server has the wrong secret: {_WRONG_SECRET}")
        self._step = self._finish
        return b""

    def _finish(self, frame: Frame) -> bytes:
        _expect(frame, Control.SASL_COMPLETE)
        self.complete = True
        return b""


class SaslServer(Handshake):
    """As in Storm, any user name will do: only the secret counts."""

    def __init__(self, secret: str, nonce: bytes | None = None) -> None:
        super().__init__(secret, nonce)
        self.challenged = False

    def start(self) -> bytes:
        self._step = self._challenge
        return b""

    def _challenge(self, frame: Frame) -> bytes:
        _expect(frame, Control.SASL_START)
        self.challenged = True
        self._step = self._verify
        return SaslToken(
            b'realm="%b",nonce="%b",charset=utf-8,algorithm=md5-sess' % (_REALM, self._nonce)
        ).serialize()

    def _verify(self, frame: Frame) -> bytes:
        response = {b"qop": _QOP} | _directives(frame, b"username", b"cnonce", b"response")
        fixed = {b"realm": _REALM, b"nonce": self._nonce, b"nc": _FIRST_USE, b"digest-uri": _URI}
        for name, value in (fixed | {b"qop": _QOP}).items():
            if response.get(name) != value:
                raise AuthenticationError(f"the SASL response has the wrong {name.decode()}")
        expected, proof = self._digests(response[b"username"], self._nonce, response[b"cnonce"])
        if not compare_digest(response[b"response"], expected):
            raise AuthenticationError(f"the client has the wrong secret: {_WRONG_SECRET}")
        self.complete = True
        return SaslToken(b"rspauth=" + proof).serialize() + Control.SASL_COMPLETE.serialize()


def _hex_md5(*parts: bytes) -> bytes:
    return md5(b":".join(parts)).hexdigest().encode()


def _escape(value: bytes) -> bytes:
    return re.sub(rb'["\\]', rb"\\\g<0>", value)


def _expect(frame: Frame, control: Control) -> None:
    if frame is not control:
        raise AuthenticationError(f"another frame came in place of {control.name}")


def _directives(frame: Frame, *required: bytes) -> dict[bytes, bytes]:
    if not isinstance(frame, SaslToken):
        raise AuthenticationError("another frame came in place of a SASL token")
    found = {}
    offset = 0
    while offset < len(frame.payload):
        match = _DIRECTIVE.match(frame.payload, offset)
        if match is None or match[1].lower() in found:
            raise AuthenticationError("a SASL token is malformed")
        found[match[1].lower()] = match[3] or re.sub(rb"\\(.)", rb"\1", match[2])
        offset = match.end()
    for name in required:
        if name not in found:
            raise AuthenticationError(f"a SASL token lacks its {name.decode()}")
    return found
