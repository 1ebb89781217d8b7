"""The fixtures of the suite. tools/test installs the programs and names the directories."""

import os
import shutil
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import pytest

from rig.postgres import Connection, Postgres
from rig.proxy import Proxy, running_proxy
from rig.store import Bucket, Store, running_store

DIRECTORY = Path(os.environ["FLAKE_S3_DIRECTORY"])
LOGS = Path(os.environ["FLAKE_S3_LOGS"])
numbers = count(1)


def put_away(server: Postgres) -> None:
    server.stop("immediate")
    LOGS.mkdir(exist_ok=True)
    if server.log.exists():
        shutil.copy(server.log, LOGS / f"{server.directory.name}.log")


@pytest.fixture(scope="session")
def store() -> Iterator[Store]:
    with running_store(DIRECTORY / "minio") as running:
        yield running


@pytest.fixture
def bucket(store: Store) -> Bucket:
    return Bucket(store)


@pytest.fixture
def proxy(store: Store) -> Iterator[Proxy]:
    with running_proxy(store.port) as running:
        yield running


@pytest.fixture(scope="session")
def server() -> Iterator[Postgres]:
    """Shared by all tests, so none may stop it. It does not preload flake."""
    shared = Postgres(DIRECTORY / "shared")
    shared.create()
    shared.start("max_worker_processes = 24", "autovacuum = off")  # Tests count objects.
    with shared.connect("template1") as template:
        template.execute("CREATE EXTENSION flake")
    yield shared
    put_away(shared)
    assert not shared.crashes()


@pytest.fixture
def new_server() -> Iterator[Callable[..., Postgres]]:
    """Starts servers for one test, with lines for postgresql.conf: new ones with the extension in
    the database "postgres", or copies as in new_server(copy_of=primary, is_standby=True)."""
    made: list[Postgres] = []

    def start(
        *settings: str, copy_of: Postgres | None = None, is_standby: bool = False
    ) -> Postgres:
        made.append(Postgres(DIRECTORY / f"server{next(numbers)}"))
        if copy_of is not None:
            made[-1].copy(copy_of, is_standby)
        else:
            made[-1].create()
        made[-1].start(*settings)
        if copy_of is None:
            with made[-1].connect() as connection:
                connection.execute("CREATE EXTENSION flake")
        return made[-1]

    yield start
    for each in made:
        put_away(each)
    # A test may kill a process.
    assert not [line for each in made for line in each.crashes() if "signal 9" not in line]
    for each in made:
        shutil.rmtree(each.directory)


@pytest.fixture
def db(server: Postgres, bucket: Bucket, proxy: Proxy) -> Iterator[Connection]:
    """A superuser's connection to a new database. Its stage "lake" is the bucket, by the proxy."""
    name = f"test{next(numbers)}"
    with server.connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with server.connect(name) as connection:
            connection.execute(bucket.stage_sql("lake", proxy.endpoint))
            yield connection
            proxy.heal()
        admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
