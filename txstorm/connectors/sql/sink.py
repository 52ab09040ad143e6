"""The SQL sink. `txstorm.connectors.transactional` says how it writes each row exactly once."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import count
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from txstorm.connectors.encoding import as_json
from txstorm.connectors.interfaces import BatchId, SinkContext
from txstorm.connectors.options import check_number
from txstorm.connectors.sql import tables
from txstorm.connectors.sql.columns import ColumnRule
from txstorm.connectors.sql.database import Database, Unavailable, is_about_rows, parse_url
from txstorm.connectors.sql.markers import Markers
from txstorm.connectors.transactional import TransactionalSink
from txstorm.errors import CheckpointError, TopologyError
from txstorm.topology.groupings import Grouping

ROWS_AT_ONCE = 10_000
RETRY_SECS = 0.5

_REJECTS = {"target": str, "row": str, "error": str}
_HOW_LOST = "txstorm_markers was changed, or the database is another, or is from a backup"


class SqlSink(TransactionalSink):
    """Inserts a row for each tuple, with a column for each field. With a `key`, it upserts."""

    url: Any = None
    """SQLAlchemy's URL of the database, such as "postgresql://ada@localhost/shop"."""
    password: Any = None
    """It takes the place of any in `url`, and needs no escaping."""
    table: Any = None
    """The table's name, which may start with a schema's."""
    columns: Mapping[str, Any] = {}
    """Each field's type, with which to create the table if it is missing."""
    rejects: str | None = None
    """A table for the rows that the database refuses. Without it, such a row ends the run."""
    timeout: float = 30
    """How many seconds to wait for a lock, or for a database that has gone down."""

    _database: Database | None = None

    def identify(self) -> dict[str, str]:
        url = parse_url(self.url, self.password)
        self._declare()
        check_number("timeout", self.timeout, 1, whole=False)
        if self.rejects is not None:
            tables.declare(self.rejects, _REJECTS)
        if self.key and url.get_backend_name() not in tables.UPSERTING_DIALECTS:
            raise TopologyError(
                f"only PostgreSQL and SQLite can upsert: give {url.drivername} no key"
            )
        # The host is left out, since a database may move or fail over.
        kind = "path" if url.get_backend_name() == "sqlite" else "database"
        as_given = sa.make_url(str(self.url)).database or ""
        return {**super().identify(), kind: as_given, "table": self.table}

    def check_input(self, fields: Sequence[str], grouping: Grouping, task_count: int) -> None:
        super().check_input(fields, grouping, task_count)
        if self.columns and set(self.columns) != set(fields):
            raise TopologyError(
                f"columns has {list(self.columns)}, and the input has {list(fields)}: "
                "give a type for each field"
            )

    def _declare(self) -> sa.Table:
        return tables.declare(self.table, self.columns, self._key_fields)

    def open(self, context: SinkContext) -> None:
        super().open(context)
        declared, key = self._declare(), self._key_fields
        self._database = database = Database(parse_url(self.url, self.password), self.timeout)
        self._markers = Markers(context, declared, self.timeout)
        database.create(self._markers.table)
        with database.transaction("read the markers") as connection:
            runs = self._markers.runs_with_rows(connection)
        if not database.has(declared):
            self._create(database, declared, has_written=context.run_id in runs)
        with database.transaction(f"read the table {self.table!r}") as connection:
            table = self._table = tables.reflect(connection, declared, context.fields, key)
            may_repeat = self._must_not_repeat and not key and runs - {context.run_id}
            if may_repeat and connection.scalar(sa.select(1).select_from(table).limit(1)):
                raise self._refuse_repeat(f"the table {self.table!r}", "empty the table")
        self._rules = [
            ColumnRule(table.c[field], database.dialect, field in key) for field in context.fields
        ]
        if self.rejects is not None:
            self._rejects = tables.declare(self.rejects, _REJECTS)
            database.create(self._rejects)

    def _create(self, database: Database, table: sa.Table, has_written: bool) -> None:
        missing = f"{database.name} has no table {self.table!r}"
        if has_written:
            raise CheckpointError(
                f"{missing}, though this run has written to it: put it back, or start again "
                "with --fresh"
            )
        if not self.columns:
            example = ", ".join(f"{field!r}: str" for field in self._context.fields)
            raise CheckpointError(
                f"{missing}: create it, or give the sink each field's type, as in "
                f"columns={{{example}}}"
            )
        database.create(table)

    def _encode(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        columns = map(ColumnRule.fit, self._rules, zip(*rows, strict=True))
        return list(map(list, zip(*columns, strict=True)))

    def commit(self, batch_id: BatchId, batch: Any) -> None:
        deadline = time.monotonic() + self.timeout
        for retries in count():
            try:
                return self._commit(batch_id, batch)
            except Unavailable as error:  # The marker makes it safe to try again.
                if time.monotonic() >= deadline:
                    raise
                if not retries:
                    self.logger.warning("Trying again for up to %g s: %s", self.timeout, error)
                time.sleep(RETRY_SECS)

    def _commit(self, batch_id: BatchId, batch: Any) -> None:
        assert self._database is not None
        with self._database.transaction(f"write to the table {self.table!r}") as connection:
            self._markers.fence(connection)
            marker = self._markers.lock(connection, batch_id.writer)
            if self._is_unwritten(batch_id, batch, marker, _HOW_LOST):
                if connection.dialect.name == "postgresql":  # Or no row could be blamed.
                    connection.execute(sa.text("SET CONSTRAINTS ALL IMMEDIATE"))
                for rows in self._pieces(batch):
                    for start in range(0, len(rows), ROWS_AT_ONCE):
                        self._write(connection, batch["fields"], rows[start : start + ROWS_AT_ONCE])
            if marker is None:
                self._markers.add(connection, batch_id.writer)
            self._markers.advance(connection, batch_id.writer, batch_id.number)

    def _write(self, connection: sa.Connection, fields: Sequence[str], rows: list[Any]) -> None:
        """If the database refuses the rows, halve them until those at fault are found."""
        assert self._database is not None
        try:
            with nullcontext() if self.rejects is None else connection.begin_nested():
                tables.write(connection, self._table, fields, self._key_fields, rows)
            return
        except exc.SQLAlchemyError as error:
            if not is_about_rows(error):
                raise
            cause = self._database.explain(error)
        if self.rejects is None:
            raise CheckpointError(
                f"the table {self.table!r} refuses a row: {cause.rstrip('.')}. Its batch is safe "
                "in the checkpoint. Change the table to take the row, or give the sink a key to "
                'upsert by, or rejects="TABLE" to set such rows aside. Then run again'
            )
        if len(rows) > 1:
            self._write(connection, fields, rows[: len(rows) // 2])
            self._write(connection, fields, rows[len(rows) // 2 :])
        else:
            row = as_json(dict(zip(fields, rows[0], strict=True))).decode()
            connection.execute(self._rejects.insert().values((self.table, row, cause)))

    def abort(self) -> None:
        # There are no rows to discard, as none reach the database until they are committed.
        assert self._database is not None
        with self._database.transaction("add the markers") as connection:
            self._markers.fence(connection)
            for writer in range(self._context.task_count):
                if self._markers.lock(connection, writer) is None:
                    self._markers.add(connection, writer)

    def cleanup(self) -> None:
        if self._database is not None:
            self._database.close()
