"""Pulls messages from the worker's one port."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from twisted.internet.defer import CancelledError, Deferred

from txstorm.interfaces import IConnection, ITaskMessage
from txstorm.transport import TaskMessage

# Task -1 ends a receiver, as in Storm. Only this very batch does, so no peer can send it.
_END = (TaskMessage(-1, b""),)


class Receiver:
    """One of `topology.worker.receiver.thread.count`. All of them run on the reactor."""

    def __init__(
        self,
        server: IConnection,
        client_id: int,
        on_batch: Callable[[Sequence[ITaskMessage]], Deferred[None] | None],
        after_batch: Callable[[], object],
    ) -> None:
        self._server = server
        self._client_id = client_id
        self._on_batch = on_batch
        self._after_batch = after_batch
        self._stopped = False
        self._waiting: Deferred[Any] | None = None

    async def run(self) -> None:
        room = None
        while (batch := await self._next_batch(room)) is not _END:
            room = self._on_batch(batch)
            self._after_batch()

    def stop(self) -> None:
        self._stopped = True
        if self._waiting is not None:
            self._waiting.cancel()

    async def _next_batch(self, room: Deferred[None] | None) -> Sequence[ITaskMessage]:
        with suppress(CancelledError):
            if room is not None and not self._stopped:
                self._waiting = room
                await room
            if not self._stopped:
                self._waiting = batch = self._server.recv(0, self._client_id)
                return await batch
        return _END
