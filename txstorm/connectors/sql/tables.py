"""Declares a sink's table, checks that one fits the sink's input, and writes rows to it."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from operator import itemgetter
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from txstorm.errors import CheckpointError, TopologyError
from txstorm.mistakes import suggest

UPSERTING_DIALECTS = "postgresql", "sqlite"

_TYPES: dict[type, TypeEngine[Any]] = {
    bool: sa.Boolean(),
    int: sa.BigInteger(),
    float: sa.Double(),
    Decimal: sa.Numeric(),
    str: sa.Text(),
    bytes: sa.LargeBinary(),
    datetime: sa.DateTime(timezone=True),
    date: sa.Date(),
    time: sa.Time(),
    UUID: sa.Uuid(),
    dict: sa.JSON(),
    list: sa.JSON(),
}


def declare(name: object, columns: object, key: Sequence[str] = ()) -> sa.Table:
    """`name` may start with a schema and a dot."""
    if not isinstance(name, str) or not name:
        raise TopologyError(f'table is {name!r}: give a name, such as "sales" or "shop.sales"')
    if not isinstance(columns, Mapping):
        raise TopologyError(f'columns is {columns!r}: give a dict, such as {{"user": str}}')
    schema, _, name = name.rpartition(".")
    table = sa.Table(name, sa.MetaData(schema=schema or None))
    for field, kind in columns.items():
        kind = _TYPES.get(kind, kind)
        if not issubclass(kind if isinstance(kind, type) else type(kind), TypeEngine):
            names = ", ".join(each.__name__ for each in _TYPES)
            raise TopologyError(
                f"the column {field!r} is {kind!r}: use one of SQLAlchemy's types, or {names}"
            )
        table.append_column(sa.Column(field, kind, primary_key=field in key, autoincrement=False))
    return table


def reflect(
    connection: sa.Connection, declared: sa.Table, fields: Sequence[str], key: Sequence[str]
) -> sa.Table:
    """The table as the database has it. Raises `CheckpointError` if no row could go in it."""
    metadata = sa.MetaData(schema=declared.schema)
    table = sa.Table(declared.name, metadata, autoload_with=connection, resolve_fks=False)
    the_table, names = f"the table {table.fullname!r}", table.c.keys()
    for field in fields:
        if field not in names:
            hint = suggest(field, names, "add it, or emit only fields that the table has")
            raise CheckpointError(f"{the_table} has no column {field!r}, only {names}: {hint}")
    for column in table.c:
        if isinstance(column.type, sa.JSON):
            column.type.none_as_null = True
        has_default = column.server_default is not None or column is table.autoincrement_column
        if not (column.name in fields or column.nullable or has_default):
            raise CheckpointError(
                f"{the_table} needs a value for {column.name!r}, and the input has only "
                f"{list(fields)}: emit that field too, or give the column a default"
            )
    constraints = [c for c in table.constraints if isinstance(c, sa.UniqueConstraint)]
    unique: list[Any] = [
        table.primary_key,
        *constraints,
        *(index for index in table.indexes if index.unique),
    ]
    if key and not any(set(each.columns.keys()) == set(key) for each in unique):
        raise CheckpointError(
            f"{the_table} has no primary key or unique index on {list(key)}, which an upsert "
            "needs: add one, or change the sink's key"
        )
    return table


def write(
    connection: sa.Connection,
    table: sa.Table,
    fields: Sequence[str],
    key: Sequence[str],
    rows: Sequence[Sequence[Any]],
) -> None:
    statement: Any = table.insert()
    if key:
        key_of = itemgetter(*map(fields.index, key))
        rows = list({key_of(row): row for row in rows}.values())  # Only the last of each counts.
        statement = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
        if others := {name: statement.excluded[name] for name in fields if name not in key}:
            statement = statement.on_conflict_do_update(index_elements=key, set_=others)
        else:
            statement = statement.on_conflict_do_nothing(index_elements=key)
    connection.execute(statement, [dict(zip(fields, row, strict=True)) for row in rows])
