"""Bounds on what all of a server's links hold together: descriptors, and unfinished frames."""

from collections import Counter
from itertools import islice
from typing import Protocol

from txstorm.config import KIB, Settings
from txstorm.errors import TransportError
from txstorm.transport.stream import most_links

FREE_FRAME_BYTES = 256 * KIB
"""What any link may hold of an unfinished frame, outside every budget."""


class LimitedLink(Protocol):
    """What the limits need of the server's end of a link."""

    host: str
    heard: bool

    def read_if_allowed(self) -> None: ...
    def refuse(self, error: TransportError) -> None: ...


class PendingConnections:
    """The links that have yet to prove themselves, by a handshake or else by a whole message."""

    def __init__(self, settings: Settings) -> None:
        self._places = min(settings.max_unproven + settings.workers, most_links() // 4)
        self._newcomers: dict[LimitedLink, None] = {}
        self._seated: set[LimitedLink] = set()

    def enter(self, link: LimitedLink) -> LimitedLink | None:
        """Admit `link`, and return any that must make way for it."""
        self._newcomers[link] = None
        if len(self._newcomers) <= self._places:
            return None
        # Spare the newer half, which may not have been read yet. Of the rest, a silent link from
        # the host with the most links is the likeliest to belong to a flood.
        crowds = Counter(each.host for each in self._newcomers)
        older = islice(self._newcomers, len(self._newcomers) // 2)
        loser = min(older, key=lambda each: (-crowds[each.host], each.heard))
        self.leave(loser)
        return loser

    def seat(self, link: LimitedLink) -> bool:
        """Let a silent link stay, where no newcomer can displace it, if a seat is free."""
        if len(self._seated) >= self._places:
            return False
        self.leave(link)
        self._seated.add(link)
        return True

    def leave(self, link: LimitedLink) -> None:
        self._newcomers.pop(link, None)
        self._seated.discard(link)


class FrameBudget:
    """The bytes of large, unfinished frames. Past the limit, only the oldest frame may grow.

    A frame that is `abandoned` keeps its place only until another needs it.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: dict[LimitedLink, int] = {}
        self._abandoned: set[LimitedLink] = set()

    def hold(self, link: LimitedLink, size: int) -> None:
        self._held[link] = size
        self._abandoned.discard(link)
        self._make_room()

    def abandoned(self, link: LimitedLink) -> None:
        self._abandoned.add(link)
        self._make_room()

    def allows(self, link: LimitedLink) -> bool:
        return link is next(iter(self._held)) or sum(self._held.values()) <= self._limit

    def release(self, link: LimitedLink) -> None:
        del self._held[link]
        self._abandoned.discard(link)
        for other in self._held:
            other.read_if_allowed()

    def _make_room(self) -> None:
        while self._abandoned and not self.allows(next(reversed(self._held))):
            self._abandoned.pop().refuse(
                TransportError("it left a frame unfinished, and another link needs the room")
            )
