"""Lets a worker's process be watched, in the ways that it was asked to."""

from typing import Any

from txstorm.transport import is_loopback
from txstorm.watch.ports import watch_port
from txstorm.worker.monitoring.stats import log
from txstorm.worker.worker import Worker


def expose(reactor: Any, worker: Worker, socket_path: str | None) -> None:
    settings = worker.layout.settings
    port = watch_port(settings, worker.address)
    if port is None and socket_path is None:
        return
    # A worker that nobody watches is smaller without these.
    from txstorm.watch.inspector import Inspector
    from txstorm.watch.local import leave_last_status, serve_locally

    inspector = Inspector(worker)
    if port is not None:
        from txstorm.watch.endpoints import serve_status  # Only now are its libraries needed.

        status = inspector.status if is_loopback(settings.watch_host) else inspector.public_status
        server = serve_status(reactor, settings.watch_host, port, status)
        inspector.sample_always()
        log.info("Metrics are at http://{address}/metrics", address=server.address)
    if socket_path is not None:  # Last, so that whoever sees this worker can use its port.
        serve_locally(socket_path, inspector.status)
        reactor.addSystemEventTrigger(
            "after", "shutdown", leave_last_status, socket_path, inspector.last_status
        )
