"""Prints a command's records, for people or as JSON lines, and judges them.

Nothing that a peer wrote can drive a terminal.
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal

from twisted.internet.defer import Deferred

from txstorm.cli.wire.records import Record, count_messages
from txstorm.wording import count

ErrorKind = Literal["bad_frame", "bad_tuple", "gap", "link", "count", "fatal"]
Side = Literal["client", "server"]

UNKNOWN_CLIENT = "*"  # The transports' contract does not give a client's address.
_HEX_SHOWN = 128


class Report:
    """Counts messages and errors. Any error but a fatal one leaves the command to go on."""

    def __init__(
        self,
        *,
        as_json: bool,
        expected: int | None = None,
        lenient: bool = False,
        quiet: bool = False,
        has_totals: bool = True,
    ) -> None:
        self.messages = 0
        self.errors: Counter[ErrorKind] = Counter()
        self.connections = 0
        self.has_headings = False
        """Whether people are told each time that the connection, or its direction, changes."""
        self.is_unread = False
        """Whether standard output takes no more, as when `head` exits or the disk is full."""
        self._awaited: tuple[Callable[[], bool], Deferred[None]] | None = None
        self._as_json = as_json
        self._expected = expected
        self._lenient = lenient
        self._quiet = quiet
        self._has_totals = has_totals
        self._heading = ""

    @property
    def has_enough(self) -> bool:
        """Whether `--count` messages have come. A count of 0 is met only at the deadline."""
        return 0 < (self._expected or 0) <= self.messages

    def when(self, condition: Callable[[], bool]) -> Deferred[None]:
        """Fire once a record makes `condition` true, or nobody reads the records any more."""
        self._awaited = condition, Deferred()
        return self._awaited[1]

    def show(self, records: Iterable[Record], connection: str, side: Side = "client") -> None:
        """Take the frames that one side of `connection` has sent."""
        try:
            for record in records:
                self.messages += count_messages(record)
                if not self._quiet:
                    self._write_heading(connection, side)
                    where = {"connection": connection, "from": side} if self._as_json else {}
                    self._write(record | where)
                if "note" in record:
                    what = f"task {record['task']}'s message" if "task" in record else "a report"
                    at = f" at offset {record['offset']}" if "offset" in record else ""
                    self.error("bad_tuple", f"{what}{at}: {record['note']}", connection, side)
        finally:
            self._flush()

    def write(self, record: Record) -> None:
        """Print a record that is no frame."""
        self._write(record)
        self._flush()

    def error(
        self, kind: ErrorKind, text: str, connection: str | None = None, side: Side | None = None
    ) -> None:
        self.errors[kind] += 1
        if self._as_json:
            where = {"connection": connection, "from": side}
            self._write({"frame": "error", "kind": kind, "text": text} | where)
        self._flush()
        say(f"{_label(connection, side)}: {text}" if connection and self.has_headings else text)

    def conclude(self, *, is_whole: bool) -> bool:
        """Print the totals, and return whether all is well. Only a whole run's count is judged."""
        self._awaited = None
        if is_whole and not self.is_unread and self._expected not in (None, self.messages):
            found = f"{count(self.messages, 'message')}, but --count is {self._expected}"
            self.error("count", f"wrong count: {found}")
        is_well = is_whole and (self._lenient or not self.errors)
        totals = {"messages": self.messages, "connections": self.connections}
        if self._has_totals and self._as_json:
            self.write({"frame": "totals"} | totals | {"errors": self.errors, "ok": is_well})
        elif self._has_totals and self._quiet:
            self.write({"frame": "totals"} | totals | {"errors": self.errors.total()})
        return is_well and not self.is_unread

    def _write_heading(self, connection: str, side: Side) -> None:
        heading = _label(connection, side)
        if self.has_headings and not self._as_json and heading != self._heading:
            self._heading = heading
            self._print(heading)

    def _write(self, record: Record) -> None:
        self._print(json.dumps(record) if self._as_json else _printable(_for_people(record)))

    def _print(self, line: str) -> None:
        try:
            sys.stdout.buffer.write(line.encode(sys.stdout.encoding, "backslashreplace") + b"\n")
        except OSError as error:
            self._discard_output(error)

    def _flush(self) -> None:
        try:
            sys.stdout.buffer.flush()
        except OSError as error:
            self._discard_output(error)
        if self._awaited and (self.is_unread or self._awaited[0]()):
            (_, event), self._awaited = self._awaited, None
            event.callback(None)

    def _discard_output(self, error: OSError) -> None:
        if not isinstance(error, BrokenPipeError):
            say(f"cannot write the records: {error.strerror}")
        self.is_unread = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def name_connection(client: object, server: object) -> str:
    return f"{client} > {server}"


def say(text: str) -> None:
    print(f"txstorm: {_printable(text)}", file=sys.stderr, flush=True)


def _label(connection: str, side: Side | None) -> str:
    return connection.replace(" > ", " < ") if side == "server" else connection


def _for_people(record: Record) -> str:
    fields = dict(record)
    words = [f"{fields.pop('offset'):>6} "] if "offset" in fields else []
    words.append(fields.pop("frame"))
    fields.pop("packet", None)
    tuples = fields.pop("tuples", ())
    digits = fields.pop("hex", None)
    words += _pairs(fields)
    if digits is not None and "sender" not in fields:
        more = f"... ({len(digits) // 2} bytes)" if len(digits) > _HEX_SHOWN else ""
        words.append(f"hex={digits[:_HEX_SHOWN]}{more}")
    # json.dumps has escaped every line break in the fields, so these are the only ones.
    return "\n          ".join([" ".join(words), *(" ".join(_pairs(each)) for each in tuples)])


def _pairs(record: Record) -> list[str]:
    """A name is shown beside the number that it stands for, and a field beside its value."""
    fields = dict(record)
    if "fields" in fields and "values" in fields:
        fields["values"] = dict(zip(fields.pop("fields"), fields["values"], strict=True))
    names = {key: fields.pop(f"{key}_name", None) for key in ("task", "source", "stream")}
    return [
        f"{key}={_text(value)}" + (f"({_text(name)[1:-1]})" if (name := names.get(key)) else "")
        for key, value in fields.items()
    ]


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text
    )
