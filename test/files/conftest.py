"""What the tests of all formats share. tools/test starts the server and points PG* at it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest
from psycopg.rows import TupleRow

Connection = psycopg.Connection[TupleRow]
DATABASE = "files"


@pytest.fixture(scope="session")
def connection() -> Iterator[Connection]:
    with psycopg.connect(autocommit=True) as admin:
        admin.execute(f"DROP DATABASE IF EXISTS {DATABASE}")
        admin.execute(f"CREATE DATABASE {DATABASE}")
    with psycopg.connect(dbname=DATABASE, autocommit=True, prepare_threshold=None) as opened:
        opened.execute("CREATE EXTENSION flake")
        yield opened


@pytest.fixture
def db(connection: Connection) -> Iterator[Connection]:
    """A superuser's connection in UTC, with an empty schema of its own."""
    connection.execute("CREATE SCHEMA scratch; SET search_path = scratch; SET TimeZone = 'UTC'")
    yield connection
    connection.execute("RESET ALL; DROP SCHEMA scratch CASCADE")


@pytest.fixture
def folder() -> Iterator[Path]:
    """An empty directory for both sides. The server's user may be unable to enter the checkout."""
    path = Path(tempfile.mkdtemp(dir=os.environ["PGHOST"]))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)
