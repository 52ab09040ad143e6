"""What transports over Twisted's connections have in common."""

from collections.abc import Callable
from resource import RLIMIT_NOFILE, getrlimit
from typing import Any

from twisted.internet.protocol import Factory, Protocol

from txstorm.config import KEYS, KIB

PROGRESS_BYTES = 4 * KIB
"""This much more of a frame, like a whole message, starts a link's deadline afresh."""

TOO_MANY_LINKS = "links hold half of our descriptors: raise `ulimit -n`"


def most_links() -> int:
    """Half of the process's descriptors. The rest are for its clients and its components."""
    return getrlimit(RLIMIT_NOFILE)[0] // 2


def explain_stall(*, in_frame: bool) -> str:
    return f"it {'left a frame unfinished' if in_frame else 'was idle'} for {KEYS['stall_timeout']}"


def quiet_factory(make_link: Callable[[], Protocol]) -> Factory[Any]:
    factory: Factory[Any] = Factory.forProtocol(make_link)
    factory.noisy = False
    return factory
