"""Finding a server, finding it again, and who may listen where."""

from txstorm.config import KEYS
from txstorm.errors import BindError, ConfigError
from txstorm.interfaces import ConnectionStatus, IConnection
from txstorm.testing.conformance.bench import HOST, Awaited, Bench, case
from txstorm.testing.conformance.resources import addresses_on
from txstorm.testing.conformance.rules import NotApplicable, Rule, require
from txstorm.testing.conformance.traffic import carry, numbered, receive

# Set aside for documentation, so no machine has it: a transport that would listen there cannot.
_NOT_LOOPBACK = "192.0.2.1"


@case(Rule.CONNECT)
async def connect_before_bind(bench: Bench) -> None:
    port = await bench.free_port()
    client = bench.connect(bench.context(), port)
    ready = Awaited(client.when_ready())
    client.send_batch(sent := numbered(100))
    await bench.pause(0.06)
    status = client.status
    require(status is ConnectionStatus.CONNECTING, f"with no server it is {status}", Rule.STATUS)
    require(not ready.fired, f"with no server, when_ready() gave {ready.result!r}", Rule.READY)
    server = await bench.bind(bench.context(), port)
    require(server.port == port, f"a server bound to {port} has the port {server.port}", Rule.PORT)
    await bench.result(ready, "when_ready(), once the server was up", Rule.STATUS)
    await receive(bench, server, sent, Rule.WAITS)


@case(Rule.STATUS)
async def restarted_server(bench: Bench) -> None:
    server = await bench.bind_quietly(bench.context())
    client = await bench.link(bench.context(), server.port)
    # With nothing to send at first, so that it must notice and reconnect unprompted.
    for waiting in [], numbered(50, task=2), []:
        await carry(bench, client, server, numbered(50))
        await bench.close(server)
        await bench.until(
            lambda: client.status is ConnectionStatus.CONNECTING,
            "the client to be CONNECTING after its server closed",
        )
        ready = Awaited(client.when_ready())
        require(not ready.fired, "when_ready() fired with the server gone", Rule.READY)
        client.send_batch(waiting)
        server = await bench.bind(bench.context(), server.port)
        await bench.result(ready, "the client to link to its restarted server")
        await receive(bench, server, waiting, Rule.WAITS)
    await carry(bench, client, server, numbered(50))


@case(Rule.CONNECT)
async def connections_are_independent(bench: Bench) -> None:
    context = bench.context()
    server, other = await bench.bind(context), await bench.bind(context)
    require(server.port != other.port, "two servers bound to 0 have one port", Rule.BIND)
    client, to_other = await bench.link(context, server.port), await bench.link(context, other.port)
    for spare in await bench.link(context, server.port), bench.connect(context, server.port):
        require(spare is not client, "connect() gave the same client twice")
        await bench.close(spare)
    to_other.send_batch(sent := numbered(10, task=2))
    await carry(bench, client, server, numbered(10))
    await receive(bench, other, sent)
    await bench.close(other)
    await carry(bench, client, server, numbered(10))


@case(Rule.BIND_ERROR)
async def port_in_use(bench: Bench) -> None:
    server = await bench.bind(bench.context())
    second = bench.context().bind(bench.topology, server.port)
    await bench.fails(BindError, second, "a second bind() of one port")
    await carry(bench, await bench.link(bench.context(), server.port), server, numbered(1))


@case(Rule.BIND_HOST)
async def listens_only_on_its_host(bench: Bench) -> None:
    for context in bench.context(), bench.default_context():
        hosts = _network_hosts(await bench.bind(context))
        require(hosts == {HOST}, f"it listens on {', '.join(sorted(hosts))}, not just {HOST}")


@case(Rule.STRANGERS)
async def strangers_are_kept_out(bench: Bench) -> None:
    _network_hosts(await bench.bind(bench.context()))
    # Without the user's configuration, it has nothing to authenticate anyone by.
    willing = await _would_listen(bench, {})
    require(not willing, f"with no authentication, it tried to listen on {_NOT_LOOPBACK}")

    def secret(text: str) -> dict[str, object]:
        return {KEYS["authentication"]: True, KEYS["secret"]: text}

    if await _would_listen(bench, secret("right")):
        server = await bench.bind(bench.plain_context(secret("right")))
        for conf in secret("wrong"), {}:
            bench.connect(bench.plain_context(conf), server.port).send(1, b"forged")
        arrival = Awaited(server.recv(0))
        await bench.link(bench.plain_context(secret("right")), server.port)
        require(
            not await bench.soon(lambda: arrival.fired, 0.05),
            "given a secret, it will listen beyond loopback, yet a client without it delivered",
        )


def _network_hosts(server: IConnection) -> set[str]:
    if hosts := addresses_on(server.port):
        return hosts
    raise NotApplicable("it is not a network transport")


async def _would_listen(bench: Bench, conf: dict[str, object]) -> bool:
    try:
        await bench.bind(bench.plain_context(conf | {KEYS["bind_host"]: _NOT_LOOPBACK}))
    except ConfigError:
        return False
    except BindError:
        pass
    return True
