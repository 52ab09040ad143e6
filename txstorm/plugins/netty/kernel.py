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
    """Part of `struct tcp_info`. The last three count bytes."""

    state: int = 0
    segments_in_flight: int = 0
    acknowledged: int = 0
    received: int = 0
    unsent: int = 0

    @property
    def is_reset(self) -> bool:
        return self.state == _CLOSE

    @property
    def peer_has_closed(self) -> bool:
        return self.state in (_CLOSE, _CLOSE_WAIT)

    @property
    def has_undelivered(self) -> bool:
        return bool(self.unsent or self.segments_in_flight)


def tcp_state(handle: socket.socket) -> TcpState:
    if sys.platform != "linux":
        return TcpState()
    info = handle.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    return TcpState(*_TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0")))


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
