"""A sink that inserts or upserts rows in a SQL database, exactly once."""

from txstorm.errors import ConfigError

try:
    import sqlalchemy  # noqa: F401
except ImportError as error:
    raise ConfigError(
        f"SqlSink needs the sql extra ({error}): pip install 'txstorm[sql]'"
    ) from None

from txstorm.connectors.sql.sink import SqlSink

__all__ = ["SqlSink"]
