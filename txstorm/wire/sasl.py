"""Storm's handshake: SASL DIGEST-MD5 (RFC 2831), with the parameters that its workers use.

    client: SASL_START
    server: a token with a nonce
    client: a token with its own nonce, and a digest of both and the secret
    server: a token with a second digest, then SASL_COMPLETE

Each end proves that it holds the secret. What follows is neither signed nor encrypted.
`DigestClient` is the client's part without the frames, which also logs in to Storm's daemons.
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
_SERVICE = "null"
_URI = b"null/default"
_FIRST_USE = b"00000001"
_QOP = b"auth"

_DIRECTIVE = re.compile(
    rb'[\s,]*+([\w-]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^\s",]++))\s*+(?:,|\Z)'
)
_WRONG_SECRET = "storm.zookeeper.topology.auth.payload must be the same at both ends"


class AuthenticationError(TransportError):
    """The handshake failed. The text never holds the secret, or anything that the peer wrote."""


class DigestClient:
    """Takes the server's two tokens. Raises `AuthenticationError` if one is malformed."""

    def __init__(self, user: str, password: str, service: str, nonce: bytes | None = None) -> None:
        self._user = user
        self._password = password
        self._service = service.encode()
        self._nonce = nonce or _make_nonce()
        self._server_proof = b""

    def respond(self, token: bytes) -> bytes:
        challenge = _directives(token, b"nonce")
        if _QOP not in re.split(rb"[\s,]+", challenge.get(b"qop", _QOP)):
            raise AuthenticationError("the server wants SASL signing, which Storm does not use")
        # Java's server gives its own name as the realm, and takes no other name in the URI.
        nonce, realm = challenge[b"nonce"], challenge.get(b"realm", _REALM)
        uri = b"%b/%b" % (self._service, realm)
        login = [_for_hashing(self._user), realm, _for_hashing(self._password)]
        proof, self._server_proof = _proofs(login, uri, nonce, self._nonce)
        quoted = map(_escape, [self._user.encode(), realm, nonce, self._nonce, uri])
        return (
            b'charset=utf-8,username="%b",realm="%b",nonce="%b",nc=00000001,cnonce="%b",'
            b'digest-uri="%b",maxbuf=65536,response=%b,qop=%b' % (*quoted, proof, _QOP)
        )

    def verify(self, token: bytes) -> bool:
        """Whether the server holds the password too."""
        return compare_digest(_directives(token, b"rspauth")[b"rspauth"], self._server_proof)


class Handshake(ABC):
    """One end of one exchange. Write what `start` and `receive` return, until it is `complete`."""

    def __init__(self) -> None:
        self.complete = False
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


class SaslClient(Handshake):
    def __init__(self, topology_name: str, secret: str, nonce: bytes | None = None) -> None:
        super().__init__()
        user, password = (b64encode(text.encode()).decode() for text in (topology_name, secret))
        self._digest = DigestClient(user, password, _SERVICE, nonce)

    @property
    def awaiting_verdict(self) -> bool:
        """Whether our proof is out. A server that rejects it closes without a word."""
        return self._step == self._verify

    def start(self) -> bytes:
        self._step = self._respond
        return Control.SASL_START.serialize()

    def _respond(self, frame: Frame) -> bytes:
        response = self._digest.respond(_token(frame))
        self._step = self._verify
        return SaslToken(response).serialize()

    def _verify(self, frame: Frame) -> bytes:
        if not self._digest.verify(_token(frame)):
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
        super().__init__()
        self._password = b64encode(secret.encode())
        self._nonce = nonce or _make_nonce()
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
        response = {b"qop": _QOP} | _directives(_token(frame), b"username", b"cnonce", b"response")
        fixed = {b"realm": _REALM, b"nonce": self._nonce, b"nc": _FIRST_USE, b"digest-uri": _URI}
        for name, value in (fixed | {b"qop": _QOP}).items():
            if response.get(name) != value:
                raise AuthenticationError(f"the SASL response has the wrong {name.decode()}")
        login = [response[b"username"], _REALM, self._password]
        expected, proof = _proofs(login, _URI, self._nonce, response[b"cnonce"])
        if not compare_digest(response[b"response"], expected):
            raise AuthenticationError(f"the client has the wrong secret: {_WRONG_SECRET}")
        self.complete = True
        return SaslToken(b"rspauth=" + proof).serialize() + Control.SASL_COMPLETE.serialize()


def _make_nonce() -> bytes:
    return b64encode(token_bytes(30))


def _for_hashing(text: str) -> bytes:
    """The RFC hashes a name or a password in Latin-1 if it fits."""
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode()


def _proofs(
    login: list[bytes], uri: bytes, nonce: bytes, client_nonce: bytes
) -> tuple[bytes, bytes]:
    """Return the client's proof and the server's. `login` is the user, realm and password."""
    key = md5(b":".join(login)).digest()
    session = [_hex_md5(key, nonce, client_nonce), nonce, _FIRST_USE, client_nonce, _QOP]
    return (
        _hex_md5(*session, _hex_md5(b"AUTHENTICATE", uri)),
        _hex_md5(*session, _hex_md5(b"", uri)),
    )


def _hex_md5(*parts: bytes) -> bytes:
    return md5(b":".join(parts)).hexdigest().encode()


def _escape(value: bytes) -> bytes:
    return re.sub(rb'["\\]', rb"\\\g<0>", value)


def _expect(frame: Frame, control: Control) -> None:
    if frame is not control:
        raise AuthenticationError(f"another frame came in place of {control.name}")


def _token(frame: Frame) -> bytes:
    if not isinstance(frame, SaslToken):
        raise AuthenticationError("another frame came in place of a SASL token")
    return frame.payload


def _directives(token: bytes, *required: bytes) -> dict[bytes, bytes]:
    found = {}
    offset = 0
    while offset < len(token):
        match = _DIRECTIVE.match(token, offset)
        if match is None or match[1].lower() in found:
            raise AuthenticationError("a SASL token is malformed")
        found[match[1].lower()] = match[3] or re.sub(rb"\\(.)", rb"\1", match[2])
        offset = match.end()
    for name in required:
        if name not in found:
            raise AuthenticationError(f"a SASL token lacks its {name.decode()}")
    return found
