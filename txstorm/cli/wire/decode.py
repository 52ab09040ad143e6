"""`txstorm wire decode`."""

import os
import re
import signal
from collections.abc import Iterator
from functools import partial
from io import BufferedReader, StringIO, TextIOWrapper
from itertools import chain
from typing import Any, TextIO

from txstorm.cli.wire.options import READ_BYTES, InputError, Interrupted, ReadingOptions, open_input
from txstorm.cli.wire.reassembly import Reassembler
from txstorm.cli.wire.report import Report
from txstorm.cli.wire.streams import Direction, why_unreadable
from txstorm.cluster.stop_signals import heeded_stop_signals, on_stop_signal
from txstorm.errors import ConfigError, TxStormError
from txstorm.service.options import port_number

_HEX_PADDING = re.compile(r"\s+|\b0[xX]|:(?!\s)")
_NOT_HEX = re.compile("[^0-9a-fA-F]")
# pcap's, in each byte order and precision, and pcapng's.
_CAPTURE_MAGIC = [
    bytes.fromhex(each) for each in ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a")
]


def _ports(text: str) -> list[int]:
    return [port_number(each) for each in text.split(",")]


class Options(ReadingOptions):
    synopsis = "[FILE | --hex FILE | --hex DIGITS] [--topology FILE.py] [--storm VERSION] [--json]"
    longdesc = (
        "Shows the frames in a pcap or pcapng file, or in the bytes of one direction of a link. "
        "With no file, it reads standard input."
    )
    optParameters: Any = [
        ["port", "p", None, "In a capture, read only these ports, such as 6700,6701.", _ports]
    ]
    optFlags: Any = [
        ["hex", "x", "The input is hex digits, which may be given in place of a file."],
        [
            "midstream",
            None,
            "Take a connection that is older than the capture to start at a frame.",
        ],
    ]

    def parseArgs(self, source: str = "-", *rest: str) -> None:
        super().parseArgs(*rest)
        self["source"] = source

    def work(self, report: Report) -> None:
        if cause := why_unreadable(self.settings):
            raise ConfigError(f"{cause}: use `txstorm wire listen` instead")
        on_stop_signal(heeded_stop_signals(), _interrupt)
        if self["deadline"] is not None:
            signal.signal(signal.SIGALRM, _time_out)
            signal.setitimer(signal.ITIMER_REAL, max(self["deadline"], 1e-6))  # 0 would be never.
        try:
            self._decode(report)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _decode(self, report: Report) -> None:
        magic, chunks = _peek_at_magic(self._chunks(report))
        make = partial(Direction, report, self.make_describer(), self.settings.max_frame_bytes)
        if magic in _CAPTURE_MAGIC:
            self._decode_capture(report, chunks, Reassembler(make, midstream=self["midstream"]))
            return
        report.connections = 1
        direction = make("-" if self._is_digits() else self["source"], "client")
        for chunk in chunks:
            direction.feed(chunk)
            if not direction.is_readable:
                return
        direction.finish()

    def _decode_capture(
        self, report: Report, chunks: Iterator[bytes], reassembler: Reassembler
    ) -> None:
        try:
            from txstorm.cli.wire.captures import read_segments
        except ImportError as error:
            raise InputError(
                f"a packet capture needs the pcap extra ({error}): pip install 'txstorm[pcap]'"
            ) from None
        report.has_headings = True
        ports = set(self["port"] or ())
        try:
            for segment in read_segments(chunks):
                if not ports or ports & {segment.source.port, segment.target.port}:
                    reassembler.add(segment)
                    report.connections = reassembler.count
        except InputError as error:
            report.error("bad_frame", str(error))
        reassembler.finish()
        # Otherwise a test that captured the wrong traffic would pass.
        if not (reassembler.count or report.errors or self["count"] == 0):
            report.error(
                "gap",
                f"the capture has no TCP connection{' on those ports' if ports else ''}: "
                "check its interface, its filter and its snapshot length",
            )

    def _is_digits(self) -> bool:
        source = self["source"]
        is_a_name = os.path.exists(source) or _NOT_HEX.search(_HEX_PADDING.sub("", source))
        return self["hex"] and not is_a_name

    def _chunks(self, report: Report) -> Iterator[bytes]:
        if self._is_digits():
            chunks = _unhex(StringIO(self["source"]))
        elif self["hex"]:
            file = BufferedReader(open_input(self["source"]))
            chunks = _unhex(TextIOWrapper(file, "utf-8-sig", "replace"))
        else:
            chunks = iter(partial(open_input(self["source"]).read, READ_BYTES), b"")
        for chunk in chunks:
            yield chunk
            if report.is_unread:
                raise Interrupted(signal.SIGPIPE)


def _peek_at_magic(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first four bytes, and the whole input. It waits for four only if they may be a magic."""
    opening = b""
    for chunk in chunks:
        opening += chunk
        if len(opening) >= 4 or not any(magic.startswith(opening) for magic in _CAPTURE_MAGIC):
            break
    return opening[:4], chain([opening], chunks)


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def _time_out(*_: object) -> None:
    raise TxStormError("the input had not ended by the --deadline")


def _unhex(text: TextIO) -> Iterator[bytes]:
    line, size, odd = 1, 0, ""
    while piece := text.readline(READ_BYTES):
        digits = odd + _HEX_PADDING.sub("", piece)
        stray = _NOT_HEX.search(digits)
        usable = (stray.start() if stray else len(digits)) // 2
        yield bytes.fromhex(digits[: 2 * usable])
        size, odd = size + usable, digits[2 * usable :]
        if stray:
            raise InputError(
                f"corrupt at offset {size}: line {line} has {stray[0]!r}, which is not a hex "
                "digit: give digits alone, in UTF-8, as `xxd -p` does"
            )
        line += piece.endswith("\n")
    if odd:
        raise InputError(f"cut off at offset {size}: the input ends with half a byte")
