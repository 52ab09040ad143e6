"""Asks a silent server whether it wants SASL or TLS.

A server that does drops a plain client's messages and tells it nothing. The question goes on a
connection of its own, since an older Storm closes the one that it comes on.
"""

from twisted.internet.defer import CancelledError
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure

from txstorm.config import KEYS
from txstorm.errors import TransportError
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.protocol import NettyProtocol
from txstorm.transport.stream import quiet_factory
from txstorm.wire.frames import Frame, SaslToken
from txstorm.wire.sasl import AuthenticationError

ANSWER_SHARE = 1 / 3  # Of the handshake timeout. A server that wants neither never answers.


async def probe(client: Client) -> TransportError | None:
    """Return what is wrong with `client`'s settings, if the server gives that away."""
    # These releases exit at a SASL frame that they do not expect.
    if (2, 0) <= client.settings.storm_release < (2, 3):
        return None
    link = _ProbeProtocol(
        client.settings, client.reactor, None, client.credentials.current().client_tls
    )
    try:
        await client.endpoint.connect(quiet_factory(lambda: link))
    except CancelledError:
        raise
    except Exception:
        return None  # The client's own link is the judge of whether the server is there.
    await link.ended
    return link.fault


class _ProbeProtocol(NettyProtocol):
    _outlasted = False

    def established(self) -> None:
        self._set_deadline(
            self.handshake_timed_out, ANSWER_SHARE * self._settings.handshake_timeout
        )
        self.write(diagnosis.PROBE)

    def frame_received(self, frame: Frame) -> None:
        if isinstance(frame, SaslToken):
            raise AuthenticationError(diagnosis.SASL_THERE_ONLY)

    def handshake_timed_out(self) -> None:
        self._outlasted = True
        self.transport.loseConnection()

    def peer_finished(self) -> None:
        self.transport.loseConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        # From 2.3 on, a plain Storm server ignores the question, and one with TLS just closes.
        if not (self.heard or self._outlasted) and self._settings.storm_release >= (2, 3):
            self.fault = TransportError(
                f"the server closes without a word: {diagnosis.TLS_SUSPECTED}, or its Storm is "
                f"older than {KEYS['storm_version']}"
            )
        super().connectionLost(reason)
