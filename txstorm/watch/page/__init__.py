"""The live page. It is one document that loads nothing, and asks only for the view."""

import hashlib
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import msgspec
from twisted.internet.task import deferLater

from txstorm.watch.view import View
from txstorm.watch.web import Reply, Server

_FAREWELL = 1.5  # Long enough for every open page to ask once more, unless its browser is busy.
_ABSENCE = 5.0  # A page that has not asked for this long is taken to be closed.
_MOMENT = 0.1  # For a reply to be written.


class Page:
    def __init__(self, reactor: Any, port: int, view: Callable[[], View]) -> None:
        self._reactor = reactor
        self._view = view
        self._last_view: View | None = None
        self._needed_until = 0.0
        document = _document()
        routes = {"/": lambda: document, "/view": self._reply_with_view}
        self._server = Server(reactor, "127.0.0.1", port, routes)
        self.url = f"http://{self._server.address}/"

    async def close(self, headline: str) -> None:
        """Tell any open page how the run ended. It keeps the last figures that it has."""
        self._last_view = View(level="ended", headline=headline)
        wait = _FAREWELL
        while self._reactor.seconds() < self._needed_until:
            await deferLater(self._reactor, wait)
            wait = _MOMENT
        await self._server.close()

    def _reply_with_view(self) -> Reply:
        now = self._reactor.seconds()
        if self._last_view is None:
            self._needed_until = now + _ABSENCE
        else:
            self._needed_until = min(self._needed_until, now + _MOMENT)
        return Reply(msgspec.json.encode(self._last_view or self._view()), "application/json")


def _document() -> Reply:
    style, script = _read("page.css"), _read("layout.js") + _read("page.js")
    html = _read("page.html").replace(b"<style>", b"<style>" + style)
    html = html.replace(b"<script>", b"<script>" + script)
    allowed = (
        f"style-src {_hash(style)}; script-src {_hash(script)}; connect-src 'self'; img-src data:"
    )
    return Reply(html, "text/html; charset=utf-8", allowed_sources=allowed)


def _read(name: str) -> bytes:
    return (files(__name__) / name).read_text(encoding="utf-8").encode()


def _hash(source: bytes) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source).digest()).decode()}'"
