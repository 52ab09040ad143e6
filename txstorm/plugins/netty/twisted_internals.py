"""Every use that the transports make of Twisted's TCP classes beyond their documented interfaces.

A release of Twisted could ignore these attributes without any error, and only speed or the defence
against floods would suffer. So `tests/plugins/test_twisted_internals.py` checks each effect on
real TCP.
"""

from collections.abc import Sequence
from contextlib import suppress
from socket import SO_RCVBUF, SOL_SOCKET
from typing import Any

_IOV_MAX = 1024  # The kernel refuses a call with more pieces.


def set_write_size(transport: Any, nbytes: int) -> None:
    """Set the most that Twisted writes in one turn of the reactor. The default is 128 KiB."""
    transport.SEND_LIMIT = nbytes


def set_read_size(transport: Any, nbytes: int) -> None:
    """Set the most that Twisted passes to one `dataReceived`. The default is 64 KiB."""
    transport.bufferSize = nbytes


def accept_few_at_once(listener: Any) -> None:
    """Limit the connections accepted in one turn of the reactor. Call this after each accept.

    Twisted raises its limit by 20 after every turn that reaches it. Unchecked, one turn's flood
    would displace pending connections before any of them had been read.
    """
    listener.numberAccepts = 1


def set_receive_buffer(listener: Any, nbytes: int) -> None:
    """Size the kernel's buffer for each link that `listener` accepts.

    After the accept is too late: if data has already come, Linux holds the window to 128 KiB.
    """
    # Some kernels refuse a size over their limit, and a `MemoryReactor`'s port has no socket.
    with suppress(OSError, AttributeError):
        listener.socket.setsockopt(SOL_SOCKET, SO_RCVBUF, nbytes)


def write_to_socket(transport: Any, pieces: Sequence[Any]) -> int:
    """Write at once, and return how many bytes the socket took. Twisted's buffer must be empty.

    This saves a copy and a turn of the reactor.
    """
    try:
        written: int = transport.getHandle().sendmsg(pieces[:_IOV_MAX])
    except OSError:  # If the cause is worse than a full socket, Twisted will find out.
        return 0
    return written
