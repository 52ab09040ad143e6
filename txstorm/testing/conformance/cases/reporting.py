"""The optional reports from a server to its clients."""

from typing import Any

from txstorm.config import Settings
from txstorm.errors import ConnectionClosed
from txstorm.interfaces import IReportedClient, IReportingServer
from txstorm.testing.conformance.bench import Bench, Outcome, case
from txstorm.testing.conformance.rules import NotApplicable, Rule, require
from txstorm.testing.conformance.traffic import carry, numbered

_VERSION = Settings().storm_version  # Old ones are sent no reports.


@case(Rule.BACKPRESSURE)
async def backpressure_reports(bench: Bench) -> None:
    client, server = await _reporting_pair(bench)
    heard = Outcome(client.when_reported())
    server.report_backpressure([1, 2], [3])
    await bench.until(lambda: client.backpressured == {1, 2}, "tasks 1 and 2 to be flagged")
    await bench.result(heard, "when_reported(), after a report", Rule.REPORTED)
    await carry(bench, client, server, numbered(3, task=1))
    server.report_backpressure([3], [1, 2])
    await bench.until(lambda: client.backpressured == {3}, "only task 3 to be flagged")
    late: Any = await bench.link(bench.context(storm_version=_VERSION), server.port)
    await bench.until(lambda: late.backpressured == {3}, "a later client to hear the report")


@case(Rule.LOAD)
async def load_reports(bench: Bench) -> None:
    client, server = await _reporting_pair(bench)
    server.report_load({1: 0.5, 2: 1.0})
    await bench.until(lambda: client.loads == {1: 0.5, 2: 1.0}, "the client to have the loads")


@case(Rule.REPORTS_END)
async def reports_end_with_their_link(bench: Bench) -> None:
    client, server = await _reporting_pair(bench)
    server.report_backpressure([1], [])
    server.report_load({1: 1.0})
    await bench.until(lambda: client.backpressured and client.loads, "both reports", Rule.LOAD)
    heard = Outcome(client.when_reported())
    await bench.close(server)
    await bench.result(heard, "when_reported(), after the link ended", Rule.REPORTED)
    require(not (client.backpressured or client.loads), "a report was kept after its link ended")
    waiting = client.when_reported()
    await bench.close(client)
    for each in waiting, client.when_reported():
        await bench.fails(each, ConnectionClosed, "when_reported() and close()", Rule.REPORTED)


async def _reporting_pair(bench: Bench) -> tuple[Any, Any]:
    client, server = await bench.pair(storm_version=_VERSION)
    if not (IReportedClient.providedBy(client) and IReportingServer.providedBy(server)):
        raise NotApplicable("it has no reports, which are optional")
    await carry(bench, client, server, numbered(1))  # Now the server knows of the link too.
    return client, server
