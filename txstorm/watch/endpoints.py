"""A worker's HTTP port."""

from collections.abc import Callable
from typing import Any

import msgspec
from prometheus_client import REGISTRY, generate_latest
from twisted.logger import Logger

from txstorm.config import KEYS
from txstorm.errors import BindError
from txstorm.watch.metrics import CONTENT_TYPE, StatusCollector
from txstorm.watch.web import Reply, WebServer
from txstorm.worker import Status

_log = Logger("txstorm.worker")


def serve_status(reactor: Any, host: str, port: int, status: Callable[[], Status]) -> WebServer:
    routes = {
        "/metrics": lambda: Reply(_metrics(status()), CONTENT_TYPE),
        "/status": lambda: Reply(msgspec.json.encode(status()), "application/json"),
        "/health": lambda: _verdict(errors(status())),
        "/ready": lambda: _verdict(hindrances(status())),
    }
    try:
        return WebServer(reactor, host, port, routes)
    except BindError as error:
        raise BindError(
            f"{error}. Each worker needs a port of its own, from {KEYS['watch_port']} or "
            f"{KEYS['watch_offset']}, at an address of this machine in {KEYS['watch_host']}"
        ) from None


def _metrics(status: Status) -> bytes:
    """Ours, and then those that components keep in prometheus_client's default registry."""
    text = generate_latest(StatusCollector(status))
    with _log.failuresHandled("Serving only txstorm's metrics, as a collector raised"):
        text += generate_latest(REGISTRY)
    return text


def errors(status: Status) -> list[str]:
    """What is wrong with the worker itself, which restarting it might cure."""
    found = [f"it has failed: {status.failure}"] if status.failure else []
    return found + [
        f"{each.component!r} (task {stuck.task}) has been in one call for {stuck.seconds:.0f} s"
        for each in status.executors
        for stuck in each.stuck
        if stuck.is_hung
    ]


def hindrances(status: Status) -> list[str]:
    """Whatever keeps it from working now."""
    found = errors(status)
    if status.phase not in ("running", "exhausted"):
        found.append(f"it is {status.phase}")
    broken = [link for link in status.links if link.state != "up"]
    return found + [f"its link to {link.peer} is {link.state}" for link in broken]


def _verdict(problems: list[str]) -> Reply:
    text = "".join(f"{line}\n" for line in problems or ["ok"])
    return Reply(text.encode(), code=503 if problems else 200)
