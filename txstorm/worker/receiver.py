"""Pulls messages from the worker's one port."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from twisted.internet.defer import CancelledError, Deferred

from txstorm.interfaces import IConnection, ITaskMessage
from txstorm.transport import TaskMessage

# Task -1 ends a receiver, as in Storm. Only this very object does, so no peer can send it.
_END = TaskMessage(-1, b"")


class Receiver:
    """One of `topology.worker.receiver.thread.count`. All of them run on the reactor."""

    def __init__(
        self,
        server: IConnection,
        client_id: int,
        on_message: Callable[[ITaskMessage], object],
        after_batch: Callable[[], object],
    ) -> None:
        self._server = server
        self._client_id = client_id
        self._on_message = on_message
        self._after_batch = after_batch
        self._stopped = False
        self._receiving: Deferred[Sequence[ITaskMessage]] | None = None

    async def run(self) -> None:
        while True:
            for message in await self._next_batch():
                if message is _END:
                    return
                self._on_message(message)
            self._after_batch()

    def stop(self) -> None:
        self._stopped = True
        if self._receiving is not None:
            self._receiving.cancel()

    async def _next_batch(self) -> Sequence[ITaskMessage]:
        if not self._stopped:
            self._receiving = self._server.recv(0, self._client_id)
            with suppress(CancelledError):
                return await self._receiving
        return [_END]
