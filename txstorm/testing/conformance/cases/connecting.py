"""Finding a server, finding it again, and listening in the right place."""

from itertools import pairwise
from statistics import median

from txstorm.errors import BindError, ConfigError
from txstorm.interfaces import ConnectionStatus, IRetryingClient
from txstorm.testing.conformance.bench import HOST, Awaited, Bench, case
from txstorm.testing.conformance.network import hanging_up, network_hosts, require_tcp
from txstorm.testing.conformance.rules import CannotRun, Rule, require
from txstorm.testing.conformance.traffic import carry, numbered, receive

_OTHER_HOST = "127.0.0.2"  # Loopback too on Linux. macOS needs it added to lo0.
_ATTEMPTS, _JUDGED, _LONG_WAIT = 20, 8, 0.05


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
        hosts = network_hosts(await bench.bind(context))
        require(hosts == {HOST}, f"it listens on {', '.join(sorted(hosts))}, not just {HOST}")


@case(Rule.HOST)
async def the_host_is_honoured(bench: Bench) -> None:
    decoy = await bench.bind_quietly(bench.context())
    network_hosts(decoy)
    try:
        server = await bench.bind(bench.context(bind_host=_OTHER_HOST), decoy.port)
    except (BindError, ConfigError) as error:
        raise CannotRun(f"it needs a second server, on {_OTHER_HOST}: {error}") from None
    hosts = network_hosts(server)
    require(
        _OTHER_HOST in hosts, f"it does not listen on {_OTHER_HOST} when told to", Rule.BIND_HOST
    )
    astray, arrival = Awaited(decoy.recv(0)), Awaited(server.recv(0))
    bench.connect(bench.context(), server.port, _OTHER_HOST).send(1, b"")
    await bench.until(lambda: astray.fired or arrival.fired, f"a message for {_OTHER_HOST}")
    require(not astray.fired, f"a message for {_OTHER_HOST} went to {HOST}")


@case(Rule.BACKOFF)
async def reconnecting_backs_off(bench: Bench) -> None:
    context = bench.context(max_wait_ms=1000, max_retries=None)
    network_hosts(server := await bench.bind(context))
    require_tcp(server)
    times: list[float] = []
    async with hanging_up(bench, times) as port:
        client = bench.connect(context, port)
        await bench.until(lambda: times, "the client's first attempt", Rule.CONNECT)
        while len(times) < _ATTEMPTS + _JUDGED:
            seen = len(times)
            if not await bench.soon(lambda: len(times) > seen, _LONG_WAIT):  # noqa: B023
                break
        else:
            # On a busy machine `soon` lasts longer than it says, so the clock has the last word.
            wait = median(after - before for before, after in pairwise(times[-_JUDGED:]))
            what = f"after {_ATTEMPTS} attempts, it waits only {wait * 1000:.0f} ms between them"
            require(wait >= _LONG_WAIT, what)
        if IRetryingClient.providedBy(client):
            await bench.until(lambda: client.is_backing_off, "is_backing_off", Rule.BACKING_OFF)
