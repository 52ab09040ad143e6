"""Asks a silent server whether it wants SASL or TLS.

A server that does drops a plain client's messages and tells it nothing. The question goes on a
connection of its own, since an older Storm closes the one that it comes on.
"""

from socket import SO_SNDBUF

from twisted.internet.defer import CancelledError

from txstorm.errors import TransportError
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.link import Link, quiet_factory
from txstorm.wire.frames import Frame, SaslToken
from txstorm.wire.sasl import AuthenticationError

ANSWER_SECONDS = 1.0


async def probe(client: Client) -> TransportError | None:
    """Return what is wrong with `client`'s settings, if the server gives that away."""
    # These releases exit at a SASL frame that they do not expect.
    if (2, 0) <= client.settings.storm_release < (2, 3):
        return None
    link = _ProbeLink(client.settings, client.reactor, None, client.tls)
    try:
        await client.endpoint.connect(quiet_factory(lambda: link))
    except CancelledError:
        raise
    except Exception:
        return None  # The client's own link is the judge of whether the server is there.
    await link.ended
    return link.fault


class _ProbeLink(Link):
    socket_buffer = SO_SNDBUF

    def established(self) -> None:
        self._set_deadline(self.handshake_timed_out, ANSWER_SECONDS)
        self.write(diagnosis.PROBE)
        self.transport.loseWriteConnection()

    def frame_received(self, frame: Frame) -> None:
        if isinstance(frame, SaslToken):
            raise AuthenticationError(diagnosis.SASL_THERE_ONLY)

    def handshake_timed_out(self) -> None:
        self.transport.loseConnection()

    def peer_finished(self) -> None:
        self.transport.loseConnection()
