"""Reads the TCP segments in a pcap or pcapng file. It needs the `pcap` extra."""

import struct
from collections.abc import Callable, Iterator
from ipaddress import ip_address
from typing import Any

import dpkt
from dpkt import pcap, pcapng

from txstorm.cli.wire.options import InputError
from txstorm.cli.wire.reassembly import TcpSegment
from txstorm.config import MIB
from txstorm.worker import Address

MAX_BLOCK_BYTES = 16 * MIB

_PCAPNG = b"\n\r\r\n"
_MALFORMED = dpkt.Error, struct.error, ValueError, IndexError, AttributeError, RecursionError


def _bare_ip(data: bytes) -> Any:
    return dpkt.ip6.IP6(data) if data[0] >> 4 == 6 else dpkt.ip.IP(data)


# By the link type's number in a file, which is not always that of dpkt's constant.
_LINKS: dict[int, Callable[[bytes], Any]] = {
    **dict.fromkeys([0, 108], dpkt.loopback.Loopback),
    1: dpkt.ethernet.Ethernet,
    **dict.fromkeys([12, 14, 101, 228, 229], _bare_ip),
    113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2,
}


class _File:
    """Gives just as many bytes as are asked for, from input that may be a pipe."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self._offset = 0

    def peek(self, size: int) -> bytes:
        while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
            self._buffer += chunk
        return bytes(self._buffer[:size])

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_BLOCK_BYTES:
            raise self.corrupt(f"a length there is not from 0 to {MAX_BLOCK_BYTES}")
        if len(data := self.peek(size)) < size:
            raise InputError(f"the capture is cut off in a packet, at byte {self._offset}")
        del self._buffer[:size]
        self._offset += size
        return data

    def corrupt(self, cause: str) -> InputError:
        return InputError(f"the capture is corrupt near byte {self._offset}: {cause}")


def read_segments(chunks: Iterator[bytes]) -> Iterator[TcpSegment]:
    """Yield the TCP segments, and pass over all else. A damaged one leaves a gap in its stream."""
    file = _File(chunks)
    packets = _read_pcapng(file) if file.peek(4) == _PCAPNG else _read_pcap(file)
    unknown_link, has_tcp = None, False
    for number, (link, data) in enumerate(packets, 1):
        if link not in _LINKS:  # A pcapng file may have other interfaces that can be read.
            unknown_link = link
            continue
        try:
            layer = _LINKS[link](data)
        except _MALFORMED:
            continue
        while isinstance(layer, dpkt.Packet) and not isinstance(layer.data, dpkt.tcp.TCP):
            layer = layer.data
        if isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6):
            has_tcp = True
            yield _segment(number, layer)
    if unknown_link is not None and not has_tcp:
        raise InputError(f"the capture has the link type {unknown_link}: capture on Ethernet or IP")


def _segment(number: int, ip: Any) -> TcpSegment:
    tcp = ip.data
    stated = ip.len if isinstance(ip, dpkt.ip.IP) else ip.plen + ip.__hdr_len__
    return TcpSegment(
        packet=number,
        source=Address(str(ip_address(ip.src)), tcp.sport),
        target=Address(str(ip_address(ip.dst)), tcp.dport),
        sequence=tcp.seq,
        ack=tcp.ack if tcp.flags & dpkt.tcp.TH_ACK else None,
        data=tcp.data,
        uncaptured=max(0, stated - len(ip)),
        syn=bool(tcp.flags & dpkt.tcp.TH_SYN),
        fin=bool(tcp.flags & dpkt.tcp.TH_FIN),
        reset=bool(tcp.flags & dpkt.tcp.TH_RST),
    )


def _read_pcap(file: _File) -> Iterator[tuple[int, bytes]]:
    reader = pcap.Reader(file)
    while file.peek(1):
        yield reader.datalink() & 0xFFFF, next(reader)[1]  # The higher bits are flags.


def _read_pcapng(file: _File) -> Iterator[tuple[int, bytes]]:
    """dpkt's own reader takes every interface to have the link type of the first."""
    order, links = "<", list[int]()
    while head := file.peek(12):
        if head.startswith(_PCAPNG):
            order, links = ">" if head[8:] == b"\x1a\x2b\x3c\x4d" else "<", []
        kind, size = struct.unpack(f"{order}II", file.read(8))
        body = file.read(size - 8)
        try:
            if kind == pcapng.PCAPNG_BT_IDB:
                links += struct.unpack_from(f"{order}H", body)
            elif kind == pcapng.PCAPNG_BT_EPB:
                interface, size = struct.unpack_from(f"{order}I8xI", body)
                yield links[interface], body[20:-4][:size]
            elif kind == pcapng.PCAPNG_BT_SPB:
                (size,) = struct.unpack_from(f"{order}I", body)
                yield links[0], body[4:-4][:size]
        except (struct.error, IndexError):
            raise file.corrupt("a block is too short, or names no interface") from None
