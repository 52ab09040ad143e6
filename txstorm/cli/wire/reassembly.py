"""Puts captured TCP segments back into the two byte streams of each connection.

A SYN gives a stream's origin. Sequence numbers wrap at 32 bits, so each is read as the nearest
offset to where its stream has got to. A segment that is early is held until those before it come,
and bytes that have been seen are dropped.

Bytes that never come are a gap. Storm's frames have no marker to find one's place by, so nothing
after a gap is read. A gap is known only when the capture ends, or when too much is held.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import NamedTuple

from txstorm.cli.wire.report import Side, name_connection
from txstorm.cli.wire.streams import Direction
from txstorm.config import MIB
from txstorm.worker import Address

MAX_HELD_BYTES = 128 * MIB
MAX_CONNECTIONS = 20_000  # Past this, the connection that has been quiet the longest is finished.
_SEGMENT_OVERHEAD = 256  # About what holding a segment costs, beside its data.


class TcpSegment(NamedTuple):
    packet: int  # Counted from 1, as Wireshark does.
    source: Address
    target: Address
    sequence: int
    ack: int | None = None
    data: bytes = b""
    uncaptured: int = 0  # Bytes that were sent after `data`, and fell to the snapshot length.
    syn: bool = False
    fin: bool = False
    reset: bool = False

    @property
    def start(self) -> int:
        """The sequence number of its first byte. A SYN takes one itself."""
        return (self.sequence + self.syn) % 2**32


class _Flow:
    """What one side of a connection sends."""

    def __init__(self, direction: Direction) -> None:
        self.origin: int | None = None
        self.held = 0
        self.has_acked = False
        self._direction = direction
        self._position = 0
        self._sent = 0  # The stream is known to be at least this long.
        self._early: list[tuple[int, TcpSegment]] = []  # A heap, by offset.
        self._unplaced: list[TcpSegment] = []  # These came before the origin was known.

    def begin(self, origin: int) -> None:
        if self.origin is None:
            self.origin, self.held = origin, 0
            unplaced, self._unplaced = self._unplaced, []
            for segment in unplaced:
                self.add(segment)

    def add(self, segment: TcpSegment) -> None:
        if not self._direction.is_readable:
            self._release()
            return
        if not (segment.data or segment.uncaptured or segment.fin):
            self.note_number(segment.sequence)
            return
        self.held += len(segment.data) + _SEGMENT_OVERHEAD
        if self.origin is None:
            self._unplaced.append(segment)
            return
        offset = self._offset(segment.start)
        self._sent = max(self._sent, offset + len(segment.data) + segment.uncaptured)
        heappush(self._early, (offset, segment))
        while self._early and self._early[0][0] <= self._position:
            offset, due = heappop(self._early)
            self.held -= len(due.data) + _SEGMENT_OVERHEAD
            if fresh := due.data[self._position - offset :]:
                self._position += len(fresh)
                self._direction.feed(fresh, packet=due.packet)

    def note_number(self, number: int) -> None:
        """All before `number` has been sent. The last of that may be a FIN, which is no byte."""
        if self.origin is not None:
            self._sent = max(self._sent, self._offset(number) - 1)

    def finish(self) -> None:
        if any(segment.data or segment.uncaptured for segment in self._unplaced):
            self._direction.fail(
                "gap",
                "the connection is older than the capture, so where its frames start is unknown: "
                "capture from before it opens, or add --midstream if the link was idle",
            )
        elif self._sent > self._position:
            end = min((at for at, segment in self._early if segment.data), default=self._sent)
            self._direction.fail(
                "gap",
                f"gap at offset {self._position}: {end - self._position} bytes were not captured, "
                "so nothing after them is read",
            )
        self._direction.finish()
        self._release()

    def _release(self) -> None:
        self._early, self._unplaced, self.held = [], [], 0

    def _offset(self, number: int) -> int:
        assert self.origin is not None
        ahead = number - self.origin - self._position
        return self._position + (ahead + 2**31) % 2**32 - 2**31


class Reassembler:
    def __init__(self, make: Callable[[str, Side], Direction], *, midstream: bool = False) -> None:
        self.count = 0
        """How many connections there have been, leaving out those that were refused."""
        self._make = make
        self._midstream = midstream
        self._connections: dict[frozenset[Address], dict[Address, _Flow]] = {}
        self._held = 0

    def add(self, segment: TcpSegment) -> None:
        if segment.reset or segment.source == segment.target:
            return
        flows = self._flows_of(segment)
        ours, theirs = flows[segment.source], flows[segment.target]
        self._held -= ours.held + theirs.held
        if segment.syn or (self._midstream and segment.data):
            ours.begin(segment.start)
        if segment.ack is not None:
            if not (ours.has_acked or theirs.has_acked):
                self.count += 1
            ours.has_acked = True
            if segment.syn:
                theirs.begin(segment.ack)
            theirs.note_number(segment.ack)
        ours.add(segment)
        self._held += ours.held + theirs.held
        if self._held > MAX_HELD_BYTES:
            every = [flow for flows in self._connections.values() for flow in flows.values()]
            self._finish(max(every, key=lambda flow: flow.held))

    def finish(self) -> None:
        for flows in self._connections.values():
            self._finish(*flows.values())

    def _finish(self, *flows: _Flow) -> None:
        for flow in flows:
            self._held -= flow.held
            flow.finish()

    def _flows_of(self, segment: TcpSegment) -> dict[Address, _Flow]:
        key = frozenset([segment.source, segment.target])
        flows, suffix = self._connections.pop(key, None), ""
        if flows and segment.syn and flows[segment.source].origin not in (None, segment.start):
            self._finish(*flows.values())
            flows, suffix = None, f" #{self.count + 1}"  # The same ports, used again.
        if flows is None:
            client, server = _roles(segment)
            name = name_connection(client, server) + suffix
            flows = {
                client: _Flow(self._make(name, "client")),
                server: _Flow(self._make(name, "server")),
            }
        self._connections[key] = flows
        if len(self._connections) > MAX_CONNECTIONS:
            self._finish(*self._connections.pop(next(iter(self._connections))).values())
        return flows


def _roles(first: TcpSegment) -> tuple[Address, Address]:
    """The client and the server. With no SYN to go by, the server has the lower port."""
    from_client = first.ack is None if first.syn else first.source.port > first.target.port
    return (first.source, first.target) if from_client else (first.target, first.source)
