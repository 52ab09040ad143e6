"""The source that reads files. Each file is a partition, named by its path."""

import codecs
import os
from contextlib import suppress
from functools import cached_property
from typing import Any

from txstorm.connectors.components import Setting, Sink, Source
from txstorm.connectors.decoding import Fields, JsonDecoder, read_fields
from txstorm.connectors.files import options
from txstorm.connectors.files.cells import Column
from txstorm.connectors.files.csv_parser import CsvParser
from txstorm.connectors.files.listing import is_pattern, list_files, would_list
from txstorm.connectors.files.parsers import JsonParser, LineParser, Parser
from txstorm.connectors.files.reader import FileReader
from txstorm.connectors.files.sink import FileSink
from txstorm.connectors.options import check_flags, check_number
from txstorm.errors import CheckpointError, ConnectorError, TopologyError
from txstorm.topology.specs import Stream
from txstorm.wording import encodable

# With more files than this, a quiet one is looked at only once for each listing.
_FEW_FILES = 16
# Event time may read all the files at once, so the more there are, the smaller are their blocks.
_BYTES_IN_BLOCKS = 32 << 20


class FileSource(Source):
    """Reads files, which may be gzipped. A bad record goes to the stream "dead_letters"."""

    path: str | os.PathLike[str] | Setting | None = None
    """A file, a folder, or a pattern such as "logs/**/*.log"."""
    format: str = "lines"
    """One of "lines", "jsonl" and "csv"."""
    fields: Fields | None = None
    """The keys or columns to read: their names, or a class that also gives types and defaults."""
    follow: bool = False
    """Whether to go on for ever, reading files as they grow and appear."""
    encoding: str = "utf-8"
    """That of any file with no byte order mark."""
    delimiter: str | None = None
    """For CSV. By default the header shows whether it is a comma, semicolon, tab or bar."""
    decimal: str = "."
    """For CSV: the decimal mark, which may be a comma."""
    header: bool = True
    """For CSV. If False, the columns are `fields`, in that order."""
    skip_lines: int = 0
    """How many lines to ignore at the top of each file."""
    max_record_bytes: int = 4 << 20
    """A longer record is a bad one."""
    fail_on_data_loss: bool = True
    """If False, a file that has shrunk or changed is read from its start, with a warning."""

    outputs = ["line"]
    lag_unit = "bytes"

    def __init_subclass__(cls) -> None:
        if isinstance(fields := vars(cls).get("fields"), Setting):
            raise TopologyError("fields cannot be a Setting, as the topology's shape depends on it")
        if fields is not None:
            cls.outputs = [Stream(fields)]
        super().__init_subclass__()

    def __init__(self) -> None:
        super().__init__()
        self._root = os.getcwd()  # A component may change the working folder.
        self._gone: set[str] = set()
        self._names_by_inode: dict[int, str] | None = None
        self._listings = self._listed = self._turn = 0

    @property
    def is_finite(self) -> bool:  # type: ignore[override]
        return not self.follow

    @property
    def block_bytes(self) -> int:
        return min(max(_BYTES_IN_BLOCKS // max(self._listed, 1), 8 << 10), 128 << 10)

    def identify(self) -> dict[str, str]:
        options.check_format(self.format)
        check_flags(self, "follow", "header", "fail_on_data_loss")
        check_number("skip_lines", self.skip_lines, 0)
        check_number("max_record_bytes", self.max_record_bytes, 1)
        if self.delimiter is not None:
            options.check_delimiter(self.delimiter)
        if self.decimal not in (".", ","):
            raise TopologyError(f'decimal must be "." or ",", not {self.decimal!r}')
        try:
            "".encode(self.encoding)
            encoding = codecs.lookup(self.encoding).name
        except (LookupError, TypeError):
            raise TopologyError(f"{self.encoding!r} is not an encoding that Python knows") from None
        if self.format != "lines" and not self.fields:
            raise TopologyError(f'format="{self.format}" needs fields=[...], to say what to read')
        if (
            self.format == "lines"
            and self.fields is not None
            and len(read_fields(self.fields)) != 1
        ):
            raise TopologyError('a line is one field: for more, give format="jsonl" or "csv"')
        self.make_parser()
        facts = {"path": encodable(self._path), "format": self.format, "encoding": encoding}
        return super().identify() | facts

    def check_sink(self, sink: Sink) -> None:
        if isinstance(sink, FileSink) and would_list(self._path, sink.example_part()):
            raise TopologyError(
                f"its path, {self._path!r}, takes in the files that a sink of this topology "
                "writes, so it would read its own output: give the sink another folder"
            )

    def partitions(self) -> list[str]:
        names, self._names_by_inode = self._list_files(), None
        if not names and not self._listings:
            self._explain_absence()
        self._listings, self._listed = self._listings + 1, len(names)
        # A name is left out once, so that the worker takes a new file of that name as new.
        gone, self._gone = self._gone, set()
        return [name for name in names if name not in gone]

    def open(self, partition: str, position: Any) -> FileReader:
        return FileReader(self, partition, os.path.join(self._root, partition), position)

    def _list_files(self) -> list[str]:
        try:
            return list_files(self._path, self._root)
        except OSError as error:
            raise ConnectorError(f"cannot list {encodable(self._path)}: {error.strerror}") from None

    def find_new_name(self, name: str, inode: int) -> str | None:
        """The path of the listed file that has the inode which `name` had."""
        known = self._names_by_inode
        if known is None or known.get(inode) == name:  # Many files that go at once share one look.
            known = self._names_by_inode = {}
            for each in self._list_files():
                with suppress(FileNotFoundError):
                    known[os.stat(os.path.join(self._root, each)).st_ino] = each
        found = known.get(inode, name)
        return None if found == name else os.path.join(self._root, found)

    def make_parser(self) -> Parser:
        if self.format == "csv":
            return CsvParser(self._columns, self.delimiter, self.header, self.max_record_bytes)
        return JsonParser(self._decoder) if self.format == "jsonl" else LineParser()

    def note_gone(self, name: str) -> None:
        if self.follow:
            self._gone.add(name)

    def turn_to_look(self) -> int:
        """A reader that has nothing to read looks at its file when this number changes."""
        self._turn += 1
        return self._listings if self._listed > _FEW_FILES else -self._turn

    def _explain_absence(self) -> None:
        whole = os.path.join(self._root, self._path)
        if os.path.isdir(whole):
            fault = "has no files"
        elif os.path.exists(whole):
            raise CheckpointError(
                f"{encodable(whole)} is a pipe or a device, which could not be read again after a "
                "crash: save its data in a file, or read it with an ordinary spout"
            )
        else:
            fault = "matches no file" if is_pattern(self._path, self._root) else "does not exist"
        if not self.follow and not os.path.isdir(whole):
            raise CheckpointError(
                f"{encodable(whole)} {fault}: mend the source's path, or give follow=True to wait"
            )
        self.logger.warning("%s %s%s.", encodable(whole), fault, " yet" if self.follow else "")

    @cached_property
    def _path(self) -> str:
        return options.check_path(self.path)

    @cached_property
    def _decoder(self) -> JsonDecoder:
        return JsonDecoder(self.fields or ())

    @cached_property
    def _columns(self) -> list[Column]:
        return [Column(field, self.decimal) for field in read_fields(self.fields or ())]
