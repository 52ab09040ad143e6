"""The network namespace that the suite has to itself."""

import itertools
import socket
from pathlib import Path

HOST = "127.0.0.1"

# A kernel with these modules loaded puts one of each, switched off, in every new namespace.
_STUBS = {
    "erspan0",
    "gre0",
    "gretap0",
    "ip6_vti0",
    "ip6gre0",
    "ip6tnl0",
    "ip_vti0",
    "sit0",
    "tunl0",
}
_OPEN_STATES = {"01", "0A"}  # Established and listening.

# Never reused, so no client of an earlier test calls. Below the range that clients connect from.
new_port = itertools.count(6700).__next__


def outside_interfaces():
    return sorted({name for _, name in socket.if_nameindex()} - _STUBS - {"lo"})


def is_open(port):
    """Whether a server listens on `port`, or still has a link there."""
    for table in Path("/proc/self/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = row.split()
            if local.endswith(f":{port:04X}") and state in _OPEN_STATES:
                return True
    return False
