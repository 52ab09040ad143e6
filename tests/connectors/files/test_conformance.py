"""The file connectors pass the conformance kit, in each of their ways of working."""

import csv
import gzip
import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from txstorm.connectors.files import FileSink, FileSource
from txstorm.testing import SinkConformance, SourceConformance


class Record(NamedTuple):
    number: int
    text: str


class TestJsonSource(SourceConformance):
    options = {"format": "jsonl"}
    header = ""
    pack = staticmethod(str.encode)

    def make_source(self, partitions):
        self.folder = Path(self.enterContext(TemporaryDirectory()))
        for partition in range(partitions):
            self.append(partition, self.header)
        follow = not self.is_finite
        return FileSource.spec(path=self.folder, fields=Record, follow=follow, **self.options)

    def append(self, partition, text):
        with (self.folder / str(partition)).open("ab") as file:
            file.write(self.pack(text))

    def add(self, partition, rows):
        self.append(partition, "".join(f"{json.dumps(Record(*r)._asdict())}\n" for r in rows))

    def add_bad(self, partition):
        self.append(partition, "nonsense\n")

    def lose(self, partition):
        (self.folder / str(partition)).unlink()


class TestFollowedJsonSource(TestJsonSource):
    is_finite = False


class TestGzippedCsvSource(TestJsonSource):
    options = {"format": "csv", "encoding": "utf-16-le"}
    header = "Number,Text\r\n"

    def pack(self, text):
        return gzip.compress(text.encode("utf-16-le"), 1)

    def add(self, partition, rows):
        csv.writer(text := io.StringIO()).writerows(rows)
        self.append(partition, text.getvalue())


@pytest.mark.large
class TestFollowedGzippedCsvSource(TestGzippedCsvSource):
    is_finite = False


class TestJsonSink(SinkConformance):
    options = {"format": "jsonl"}

    def make_sink(self):
        self.folder = Path(self.enterContext(TemporaryDirectory())) / "out"
        return FileSink.spec(path=self.folder, **self.options)

    def visible(self):
        lines = [
            line for part in self.folder.glob("*.jsonl") for line in part.read_bytes().split(b"\n")
        ]
        return [Record(**json.loads(line)) for line in lines if line]


class TestSinkThatRollsByAge(TestJsonSink):
    options = {"format": "jsonl", "roll_secs": 3600}


@pytest.mark.large
class TestGzippedCsvSinkThatRollsBySize(TestJsonSink):
    options = {"format": "csv", "compression": "gzip", "roll_bytes": 30_000}

    def visible(self):
        for part in self.folder.glob("*.csv.gz"):
            for row in csv.DictReader(gzip.decompress(part.read_bytes()).decode().splitlines()):
                yield int(row["number"]), row["text"]
