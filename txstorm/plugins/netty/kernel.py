"""What Linux knows of a connection, and Twisted does not tell. Elsewhere, every link looks well."""

import socket
import sys
from struct import Struct
from typing import NamedTuple

_TCP_INFO = Struct("=B23xI92xQQ8xI")
_CLOSE, _CLOSE_WAIT = 7, 8
_PROBES = 5
_LONGEST_PROBE_WAIT = 32767


class TcpState(NamedTuple):
    """What `struct tcp_info` says. `acknowledged` and `received` count bytes."""

    is_reset: bool = False
    peer_has_closed: bool = False
    has_undelivered: bool = False
    segments_in_flight: int = 0
    acknowledged: int = 0
    received: int = 0


def tcp_state(handle: socket.socket) -> TcpState:
    if sys.platform != "linux":
        return TcpState()
    info = handle.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    state, in_flight, acked, received, unsent = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    closed = state in (_CLOSE, _CLOSE_WAIT)
    return TcpState(state == _CLOSE, closed, bool(unsent or in_flight), in_flight, acked, received)


def watch_for_vanishing(handle: socket.socket, seconds: float, *, while_writing: bool) -> None:
    """Have the connection end once the peer's kernel has not answered for `seconds`.

    `while_writing` also ends it if the peer's buffer stays full for that long.
    """
    if sys.platform != "linux":
        return
    wait = min(max(1, round(seconds / 2 / _PROBES)), _LONGEST_PROBE_WAIT // _PROBES)
    handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, wait * _PROBES)
    handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, wait)
    handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, _PROBES)
    if while_writing:
        handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 2 * wait * _PROBES * 1000)
