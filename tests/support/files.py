"""Drives the file connectors as a worker would."""

import logging

from txstorm.connectors import BatchId, SinkContext
from txstorm.connectors.files import FileSink, FileSource


def make(connector, **options):
    instance = connector.spec(**options).component_class.configured({})
    instance.identify()
    instance.logger = logging.getLogger("files")
    return instance


class Reading:
    """Reads one file. `bad` has the line, the record and the cause of each dead letter."""

    def __init__(self, path, **options):
        self.path, self.options, self.bad, self.places = path, options, [], []
        self._open(None)

    def _open(self, position):
        self.source = make(FileSource, **{"path": self.path, **self.options})
        self.source.reject = lambda where, *others: self.bad.append((line_of(where), *others))
        self.reader = self.source.open(str(self.path), position)

    def restart(self):
        self._open(self.reader.position)
        return self

    def batch(self, limit=1000):
        rows = list(self.reader.next_batch(limit))
        assert len(rows) <= limit
        self.places += [line_of(self.reader.locate(n)) for n in range(len(rows))]
        return rows

    def rest(self, limit=1000):
        """All that can be read now."""
        rows = []
        while True:
            rejected = len(self.bad)
            rows += (batch := self.batch(limit))
            if not batch and len(self.bad) == rejected:
                return rows

    def lines(self):
        return [line for (line,) in self.rest()]


def line_of(where):
    return int(where.rpartition(", line ")[2])


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


class Writing:
    """One task of a sink."""

    def __init__(self, path, fields=("value",), context=None, **options):
        self.path, self.sink = path, make(FileSink, path=path, **options)
        self.context = SinkContext("job", "out", fields, 0, 1, "0" * 16, 1, True, False, None)
        self.context = self.context._replace(**context or {})
        self.sink.open(self.context)

    def save(self, rows=(), is_last=False):
        if rows:
            self.sink.write(rows)
        if batch := self.sink.prepare(is_last):
            self.sink.commit(BatchId(0, self.context.attempt, 1), batch)
        return parts_in(self.path)


def parts_in(folder):
    return [part.read_bytes() for part in sorted(folder.glob("part-*"))]
