"""A bolt's acks on their way to the acker."""

from collections import deque

from txstorm.topology.tuples import Tuple
from txstorm.worker.lanes import Doorbell
from txstorm.worker.routing import Route


class AckBuffer:
    """Holds a bolt task's acks for the reactor, which XORs neighbours of one root into one message.

    The bolt's own thread could not do that without holding an ack back while the bolt blocks.
    """

    def __init__(self, route: Route, reactor_bell: Doorbell) -> None:
        self._route = route
        self._bell = reactor_bell
        self._acked: deque[Tuple] = deque()

    def add(self, tup: Tuple) -> None:
        self._acked.append(tup)
        self._bell.ring()

    def flush(self) -> None:
        root = value = 0
        for _ in range(len(self._acked)):
            tup = self._acked.popleft()
            if tup.root != root:
                self._send(root, value)
                root = tup.root
                value = 0
            value ^= tup.edge ^ tup.children
            if tup.more_edges is not None:
                for other_root, edge in tup.more_edges.items():
                    self._send(other_root, edge ^ tup.children)
        self._send(root, value)

    def _send(self, root: int, value: int) -> None:
        if root:
            self._route.send_numbers([root, value], None)
