"""Tells a service manager how the worker stands, by systemd's protocol, sd_notify(3).

READY does not wait for the peers. If it did, workers that are started one after another would
each wait for the next.
"""

import os
import socket
from math import inf
from typing import Any

from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from txstorm.cluster.deployment import Deployment

INTERVAL = 0.25
EXIT_ALLOWANCE = 5.0  # Seconds for the process to end, after the drain's own deadline.

_log = Logger("txstorm.worker")


class Notifier:
    """Takes the manager's variables from the environment, so that no child speaks for us."""

    def __init__(self, clock: Any) -> None:
        address = os.environ.pop("NOTIFY_SOCKET")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog = os.environ.pop("WATCHDOG_USEC", "")
        is_ours = os.environ.pop("WATCHDOG_PID", None) in (None, str(os.getpid()))
        period = int(watchdog) / 1e6 if watchdog.isdecimal() and is_ours else 0
        self._ping_interval = period / 4 or inf
        self._next_ping = 0.0 if period else inf
        self._clock = clock
        self._told: list[str] = []
        self._is_stopping = self._has_warned = False

    def follow(self, deployment: Deployment) -> None:
        self._deployment = deployment
        timer = LoopingCall(self._update)  # On the reactor, so that the pings end if it is stuck.
        timer.clock = self._clock
        timer.start(min(INTERVAL, self._ping_interval))

    def stopping(self) -> None:
        """Not for the end of input: the manager would put a deadline on a slow `cleanup`."""
        self._is_stopping = True
        self._update()

    def _update(self) -> None:
        state, now = self._describe(), self._clock.seconds()
        news = [line for line in state if line not in self._told]
        if now >= self._next_ping:
            self._next_ping = now + self._ping_interval
            news.append("WATCHDOG=1")
        if news and self._send(news):
            self._told = state

    def _describe(self) -> list[str]:
        worker = self._deployment.worker
        peers = worker.destinations()
        status = f"STATUS={worker.phase.name.lower()}"
        if peers:
            status += (
                f", linked to {sum(peer.is_answering for peer in peers)} of {len(peers)} peers"
            )
        if self._is_stopping:
            seconds = worker.layout.settings.drain_timeout + EXIT_ALLOWANCE
            return [status, "STOPPING=1", f"EXTEND_TIMEOUT_USEC={seconds * 1e6:.0f}"]
        # With checkpoints, components start only once all have met. So listening must do.
        is_ready = worker.group.is_initialized() or (peers and worker.layout.is_checkpointed)
        if is_ready and not worker.failure:
            return [status, "READY=1"]
        return [status]

    def _send(self, lines: list[str]) -> bool:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.sendto("\n".join(lines).encode(), self._address)
        except OSError as error:
            if not self._has_warned:
                _log.warn("Cannot notify the service manager at NOTIFY_SOCKET: {why}", why=error)
            self._has_warned = True
            return False
        return True
