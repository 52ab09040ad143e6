"""A sink's connection to its database. No error that leaves here holds the password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from txstorm.connectors.encoding import as_json
from txstorm.errors import CheckpointError, ConnectorError, TopologyError

# A password ends at its first @. The rest would be shown, as the host or as the database's name.
_CUT_PASSWORD = re.compile(r"://[^:/]*:[^@]*@([^?]*|[^=]*)@")


class Unavailable(ConnectorError):
    """The database is down, busy or locked, and may soon be back."""


def parse_url(text: Any, password: object) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}" or _CUT_PASSWORD.search(str(text)):
        raise TopologyError(
            'url must be such as "postgresql://USER:PASSWORD@HOST/DATABASE" or "sqlite:///FILE". '
            "A password that has an @ in it goes in the option `password`"
        )
    try:
        url.get_dialect().import_dbapi()
    except exc.NoSuchModuleError:
        raise TopologyError(
            f'SQLAlchemy knows no {url.drivername!r}: start the url with "postgresql", "sqlite" '
            "or another dialect's name"
        ) from None
    except ImportError as error:
        raise TopologyError(f"{url.drivername} needs its driver ({error}): install that") from None
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise TopologyError(
                'a database in memory would be lost: name a file, as "sqlite:///a.db"'
            )
        url = url.set(database=os.path.abspath(url.database or ""))
    return url if password is None else url.set(password=str(password))


class Database:
    def __init__(self, url: sa.URL, timeout: float) -> None:
        self.dialect = url.get_backend_name()
        self.name = sa.URL.create(self.dialect, None, None, url.host, url.port, url.database)
        if self.dialect == "sqlite" and not os.path.isdir(
            folder := os.path.dirname(url.database or "")
        ):
            raise CheckpointError(f"the database's folder, {folder}, does not exist: create it")
        self._passwords = [str(each) for each in (url.password, url.query.get("password")) if each]
        wait = {"sqlite": "timeout", "postgresql": "connect_timeout"}.get(self.dialect)
        options: dict[str, Any] = {}
        if wait:
            options["json_serializer"] = lambda value: as_json(value).decode()
            options["connect_args"] = {} if wait in url.query else {wait: ceil(timeout)}
        self._engine = sa.create_engine(url, hide_parameters=True, pool_pre_ping=True, **options)

    @contextmanager
    def transaction(self, doing: str) -> Iterator[sa.Connection]:
        """`doing` completes "cannot ...", for an error."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except exc.SQLAlchemyError as error:
            kind = Unavailable if isinstance(error, exc.OperationalError) else ConnectorError
            raise kind(f"cannot {doing} in {self.name}: {self.explain(error)}") from None

    def explain(self, error: exc.SQLAlchemyError) -> str:
        text = " ".join(str(getattr(error, "orig", error)).split())
        for password in self._passwords:
            text = text.replace(password, "***")
        return text

    def has(self, table: sa.Table) -> bool:
        with self.transaction(f"look for the table {table.fullname!r}") as connection:
            return sa.inspect(connection).has_table(table.name, table.schema)

    def create(self, table: sa.Table) -> None:
        """Make the table, unless it exists."""
        try:
            with self.transaction(f"create the table {table.fullname!r}") as connection:
                table.create(connection, checkfirst=True)
        except ConnectorError as error:
            is_unreachable = isinstance(error, Unavailable) and self.dialect != "sqlite"
            if is_unreachable or not self.has(table):  # Another task may have been quicker.
                raise

    def close(self) -> None:
        self._engine.dispose()


def is_about_rows(error: exc.SQLAlchemyError) -> bool:
    """Whether the database refuses some row, and would do so again."""
    state = getattr(getattr(error, "orig", None), "sqlstate", None)
    # In PostgreSQL these are a trigger's RAISE, and a value that is too large for an index.
    return isinstance(error, exc.IntegrityError | exc.DataError) or state in ("P0001", "54000")
