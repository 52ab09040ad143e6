"""The table in which each writer notes the last batch that it has committed.

A writer locks its marker's row before it reads it. So if a stalled task and its successor both try
to commit one batch, the second waits, and then finds the batch done. But the stalled task may never
wake. On PostgreSQL each transaction therefore carries its attempt as its `application_name`, and a
new attempt ends those of earlier ones.
"""

import sqlalchemy as sa

from txstorm.connectors.interfaces import SinkContext

_END_EARLIER_ATTEMPTS = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE starts_with(application_name, :run) AND application_name < :attempt"
    " AND usename = session_user"
)
_BEGIN = sa.text(
    "SELECT set_config('application_name', :attempt, true), set_config('lock_timeout', :ms, true)"
)


class Markers:
    def __init__(self, context: SinkContext, target: sa.Table, timeout: float) -> None:
        self.table = sa.Table(
            "txstorm_markers",
            sa.MetaData(schema=target.schema),
            sa.Column("run_id", sa.String(32), primary_key=True),
            sa.Column("sink", sa.String(255), primary_key=True),
            sa.Column("writer", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("batch", sa.BigInteger, nullable=False),
            sa.Column("topology", sa.String(255), nullable=False),
            sa.Column("target", sa.String(255), nullable=False),
        )
        self._context, self._target, self._timeout = context, target.name, timeout
        self._columns = columns = self.table.c
        self._ours = (columns.run_id == context.run_id) & (columns.sink == context.name)

    def fence(self, connection: sa.Connection) -> None:
        """Begin a transaction with this."""
        if connection.dialect.name == "postgresql":
            run = f"txstorm {self._context.run_id} "
            names = {"run": run, "attempt": f"{run}{self._context.attempt:012}"}
            connection.execute(_BEGIN, {**names, "ms": str(int(self._timeout * 1000))})
            connection.execute(_END_EARLIER_ATTEMPTS, names)

    def lock(self, connection: sa.Connection, writer: int) -> int | None:
        """Return the writer's marker, which nobody else can change until the transaction ends."""
        batch, its_row = self._columns.batch, self._ours & (self._columns.writer == writer)
        connection.execute(self.table.update().where(its_row).values(batch=batch))
        return connection.scalar(sa.select(batch).where(its_row))

    def add(self, connection: sa.Connection, writer: int) -> None:
        context = self._context
        row = (context.run_id, context.name, writer, 0, context.topology, self._target)
        connection.execute(self.table.insert().values(row))

    def advance(self, connection: sa.Connection, writer: int, number: int) -> None:
        its_row = self._ours & (self._columns.writer == writer) & (self._columns.batch < number)
        connection.execute(self.table.update().where(its_row).values(batch=number))

    def runs_with_rows(self, connection: sa.Connection) -> set[str]:
        """The ids of this topology's runs in which this sink has committed to its table."""
        sink = {"topology": self._context.topology, "sink": self._context.name}
        query = sa.select(self._columns.run_id).filter_by(**sink, target=self._target)
        return set(connection.scalars(query.where(self._columns.batch > 0)))
