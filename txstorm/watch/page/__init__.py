"""Serves the live page.

An open page always has a request for the next view waiting here. So it hears of the end at once,
even in a hidden tab, whose timers the browser slows to one a minute.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from txstorm.watch.page.document import allowed_sources, document, read
from txstorm.watch.view import View
from txstorm.watch.web import MAX_CONNECTIONS, Reply, Routes, WebServer

REFRESH = 1.0
ABSENCE = 3.0  # A page that has not asked again by this long after a reply is taken to be closed.
MOMENT = 0.1  # For a reply to be written.


class Page:
    def __init__(self, reactor: Any, port: int, view: Callable[[], View]) -> None:
        self._reactor = reactor
        self._view = view
        self._waiting: dict[Deferred[Reply], Any] = {}  # With the timer of each.
        self._due_back: deque[float] = deque(maxlen=MAX_CONNECTIONS)  # Pages between two requests.
        self._is_closing = self._was_opened = False
        keeper = Reply(read("keeper.js"), "text/javascript", allowed_sources="connect-src 'self'")
        routes: Routes = {
            "/": self._reply_with_document,
            "/view": self._reply_with_view,
            "/next": self._reply_with_next_view,
            "/keeper.js": lambda: keeper,
        }
        self._server = WebServer(reactor, "127.0.0.1", port, routes)
        self.url = f"http://{self._server.address}/"

    async def close(self) -> None:
        """Give every open page the view once more, and stop serving."""
        self._is_closing = True
        for request in list(self._waiting):
            self._answer(request)
        deadline = self._reactor.seconds() + ABSENCE
        while self._reactor.seconds() < min(deadline, max(self._due_back, default=0)):
            await deferLater(self._reactor, MOMENT)
        if self._was_opened:
            await deferLater(self._reactor, MOMENT)
        await self._server.close()

    def _reply_with_document(self) -> Reply:
        self._expect_a_request()
        body = document(self._view())
        return Reply(body, "text/html; charset=utf-8", allowed_sources=allowed_sources())

    def _reply_with_view(self) -> Reply:
        return Reply(msgspec.json.encode(self._view()), "application/json")

    def _reply_with_next_view(self) -> Reply | Deferred[Reply]:
        if self._due_back:
            self._due_back.pop()
        if self._is_closing:
            return self._reply_with_view()
        request: Deferred[Reply] = Deferred(lambda gone: self._waiting.pop(gone).cancel())
        self._waiting[request] = self._reactor.callLater(REFRESH, self._answer, request)
        return request

    def _answer(self, request: Deferred[Reply]) -> None:
        if (timer := self._waiting.pop(request)).active():
            timer.cancel()
        if not self._is_closing:
            self._expect_a_request()
        request.callback(self._reply_with_view())

    def _expect_a_request(self) -> None:
        self._was_opened = True
        self._due_back.append(self._reactor.seconds() + ABSENCE)
