"""Lets a worker be watched, in the ways that it was asked to."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from twisted.logger import Logger

from txstorm.transport import is_loopback
from txstorm.watch.ports import peers_watch_address, watch_port
from txstorm.wording import encodable
from txstorm.worker import Address, Worker

if TYPE_CHECKING:
    from txstorm.worker import Status

_log = Logger("txstorm.worker")


def expose(
    reactor: Any, worker: Worker, socket_path: str | None
) -> Callable[[], Awaitable[None]] | None:
    """Returns what closes the HTTP port, if there is one. The socket lasts as the process does."""
    settings = worker.layout.settings
    port = watch_port(settings, worker.address)
    if port is None and socket_path is None:
        return None
    # A worker that nobody watches is smaller without these.
    from txstorm.watch.local_runs import leave_last_status, serve_locally
    from txstorm.worker import Inspector

    inspector = Inspector(worker)

    def status(is_last: bool = False, is_public: bool = False) -> "Status":
        return _for_watchers(inspector.snapshot(is_last), worker, is_public)

    async def close() -> None:
        inspector.stop_sampling()
        await server.close()

    if port is not None:
        from txstorm.watch.endpoints import serve_status  # Only now are its libraries needed.

        host = settings.watch_host
        server = serve_status(reactor, host, port, partial(status, is_public=not is_loopback(host)))
        inspector.sample_always()
        _log.info("Metrics are at http://{address}/metrics", address=server.address)
    if socket_path is not None:  # Last, so that whoever sees this worker can use its port.
        serve_locally(socket_path, status)
        leave = partial(leave_last_status, socket_path, partial(status, is_last=True))
        reactor.addSystemEventTrigger("after", "shutdown", leave)
    return None if port is None else close


def _for_watchers(status: "Status", worker: Worker, is_public: bool) -> "Status":
    """Add where the other workers can be watched, and take secrets out of exceptions' messages."""
    layout = worker.layout
    for place in status.workers:
        peer = Address.parse(place.address)
        place.watch_address = peers_watch_address(layout.settings, worker.address, peer)
    for executor in status.executors:
        for raised in executor.raised:
            from txstorm.watch.redaction import redact, secrets_in  # It would slow every start.

            secrets = secrets_in(layout.conf, layout.components[executor.component].conf)
            # A message may quote a tuple, so a port that other machines can reach gets none.
            raised.message = None if is_public else encodable(redact(raised.message or "", secrets))
    if checkpoints := status.checkpoints:
        status.failure = _cause_for_watchers(status.failure, worker, is_public)
        checkpoints.recovery_cause = _cause_for_watchers(
            checkpoints.recovery_cause, worker, is_public
        )
    return status


def _cause_for_watchers(cause: str | None, worker: Worker, is_public: bool) -> str | None:
    """After a colon, what ended an attempt may quote a tuple or a connector's error."""
    if cause is None:
        return None
    from txstorm.watch.redaction import redact, secrets_in

    what, _, detail = cause.partition(": ")
    if is_public and detail:
        return f"{what}: the worker's log has the rest"
    return redact(cause, secrets_in(*(part.conf for part in worker.layout.components.values())))
