"""A transport has the security that it declares, and listens for no stranger without it.

These cases replace the user's security settings with their own, and keep the rest. They go round
the factory's refusal, to see what the transport itself does with a setting.
"""

import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from txstorm.errors import BindError, ConfigError
from txstorm.interfaces import IConnection, Security
from txstorm.testing.conformance.bench import Awaited, Bench, case
from txstorm.testing.conformance.network import network_hosts, recording
from txstorm.testing.conformance.resources import addresses_on, network_sockets
from txstorm.testing.conformance.rules import CannotRun, NotApplicable, Rule, require
from txstorm.testing.conformance.traffic import carry, numbered
from txstorm.transport import TaskMessage
from txstorm.transport.declarations import provided_by

# Set aside for documentation, so no machine has it: a transport that would listen there cannot.
_NOT_LOOPBACK = "192.0.2.1"

_Settings = dict[str, Any]


@case(Rule.STRANGERS)
async def strangers_are_kept_out(bench: Bench) -> None:
    network_hosts(await bench.bind(bench.context()))
    willing = await _would_listen(bench, {})
    require(not willing, f"with no authentication, it tried to listen on {_NOT_LOOPBACK}")


@case(Rule.AUTHENTICATION)
async def a_wrong_secret_is_refused(bench: Bench) -> None:
    right, wrong = _secret(), _secret()
    await _require_claim(bench, Security.AUTHENTICATION, right)
    refused = await _refuse(bench, right, {"the wrong secret": wrong, "no secret": {}})
    cause = str(getattr(refused[0], "last_failure", None))
    require(wrong["secret"] not in cause, "last_failure shows the secret", Rule.CAUSE)


@case(Rule.SECRET_UNSENT)
async def the_secret_is_never_sent(bench: Bench) -> None:
    await _require_claim(bench, Security.AUTHENTICATION, settings := _secret())
    heard = await _overhear(bench, settings, b"payload")
    require(settings["secret"].encode() not in heard, "the secret could be read on the link")


@case(Rule.ENCRYPTION)
async def tls_hides_the_payload(bench: Bench) -> None:
    with _certificates(bench) as (trusted, _):
        await _require_claim(bench, Security.TLS, trusted)
        piece = Random(3).randbytes(256)
        heard = await _overhear(bench, trusted, piece * 200)
    require(piece[:16] not in heard, "with TLS on, the payload could be read on the link")
    # A mask or an encoding hides the bytes, but not that they repeat.
    hidden = len(zlib.compress(heard)) > len(heard) // 2
    require(hidden, "with TLS on, the payload's pattern could be seen on the link")


@case(Rule.CERTIFICATES)
async def tls_refuses_strangers(bench: Bench) -> None:
    with _certificates(bench) as (trusted, stranger):
        await _require_claim(bench, Security.TLS, trusted)
        await _refuse(bench, trusted, {"an untrusted certificate": stranger, "TLS off": {}})


@case(Rule.ISOLATION)
async def isolation_opens_no_network_socket(bench: Bench) -> None:
    before = network_sockets()
    if Security.ISOLATION not in provided_by(bench.context()):
        raise NotApplicable("it does not declare Security.ISOLATION")
    await carry(bench, *await bench.pair(), numbered(1))
    require(network_sockets() <= before, "it declares ISOLATION, but opened a network socket")


def _secret() -> _Settings:
    return {"authentication": True, "secret": secrets.token_hex()}


@contextmanager
def _certificates(bench: Bench) -> Iterator[tuple[_Settings, _Settings]]:
    """Settings for peers that trust each other, and for one that trusts them but is not trusted."""
    try:
        from txstorm.testing.conformance.certificates import write_stores
    except ImportError:
        if Security.TLS not in provided_by(bench.context()):
            raise NotApplicable("it does not declare Security.TLS") from None
        raise CannotRun("making a certificate needs an extra: pip install 'txstorm[tls]'") from None
    with TemporaryDirectory() as folder:
        keystore, truststore = write_stores(Path(folder), "trusted")
        trusted = {"tls": True, "keystore": keystore, "truststore": truststore}
        yield trusted, trusted | {"keystore": write_stores(Path(folder), "stranger")[0]}


async def _require_claim(bench: Bench, security: Security, settings: _Settings) -> None:
    """A transport claims `security` by declaring it, or by facing the network on its strength."""
    context = bench.context()
    if security in provided_by(context):
        try:
            bench.secured_context(**settings)
        except ConfigError as error:
            raise CannotRun(str(error)) from None
    elif not (
        addresses_on((await bench.bind(context)).port)
        and await _would_listen(bench, settings)
        and not await _would_listen(bench, {})
    ):
        raise NotApplicable(f"it does not declare Security.{security.name}")


async def _would_listen(bench: Bench, settings: _Settings) -> bool:
    try:
        with suppress(BindError):
            await bench.bind(bench.secured_context(**settings, bind_host=_NOT_LOOPBACK))
    except ConfigError:
        return False
    return True


async def _refuse(
    bench: Bench, right: _Settings, strangers: dict[str, _Settings]
) -> list[IConnection]:
    """Require that only a client with the server's own settings delivers. Return the others."""
    server = await bench.bind(bench.secured_context(**right))
    refused = []
    for who, settings in strangers.items():
        with suppress(ConfigError):  # It may not even start without security.
            refused.append(bench.connect(bench.secured_context(**settings), server.port))
            refused[-1].send(1, who.encode())
    # A client that began later has delivered by now, so the strangers have had time to.
    client = await bench.link(bench.secured_context(**right), server.port)
    client.send(1, b"")
    first = await bench.wait(server.recv(0), "a message from a trusted client", Rule.LOSS)
    arrived, more = list(first), Awaited(server.recv(0))
    if await bench.soon(lambda: more.fired, 0.1):
        arrived += more.value()
    for each in arrived:
        require(not each.message, f"a client with {each.message.decode()} delivered a message")
    return refused


async def _overhear(bench: Bench, settings: _Settings, payload: bytes) -> bytearray:
    """Return all that passes on a link that is made and carries `payload`."""
    server, heard = await bench.bind(bench.secured_context(**settings)), bytearray()
    async with recording(bench, server, heard) as port:
        client = await bench.link(bench.secured_context(**settings), port)
        await carry(bench, client, server, [TaskMessage(1, payload)])
    return heard
