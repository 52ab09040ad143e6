"""One Kafka broker and one PostgreSQL server for all of these tests."""

import uuid

import pytest
import sqlalchemy as sa

from support.kafka import kafka
from support.postgres import postgres


@pytest.fixture(scope="session")
def broker():
    with kafka() as broker:
        yield broker


@pytest.fixture(scope="session")
def server_url():
    with postgres() as url:
        yield url


@pytest.fixture
def database(server_url):
    """The URL of a database that seems empty, as it has a schema of its own."""
    schema = f"s{uuid.uuid4().hex}"
    with sa.create_engine(server_url, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.schema.CreateSchema(schema))
    return f"{server_url}?options=-csearch_path={schema}"
