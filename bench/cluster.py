"""The private cluster that tools/bench started, which the PG* variables name."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow


def data_directory() -> Path:
    return Path(os.environ["PGDATA"])


def administer(sql: str) -> list[TupleRow]:
    with psycopg.connect(autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []


def version() -> str:
    return str(administer("SHOW server_version")[0][0]).split()[0]


def stated_settings() -> list[TupleRow]:
    return administer(
        "SELECT name, current_setting(name) FROM pg_settings WHERE context <> 'internal' "
        "AND sourcefile LIKE '%private.conf' AND category NOT LIKE 'Connections%'"
    )


def postmaster_pid() -> int:
    return int((data_directory() / "postmaster.pid").read_text().split()[0])


def run_as_owner(*command: str) -> None:
    owner = data_directory().stat()
    subprocess.run(
        command,
        cwd=data_directory().parent,
        user=owner.st_uid,
        group=owner.st_gid,
        extra_groups=[] if os.geteuid() == 0 else None,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        check=True,
    )


def pg_ctl(*arguments: str) -> None:
    run_as_owner("pg_ctl", "--wait", "--silent", "--timeout=600", "--log=server.log", *arguments)


@contextmanager
def stopped() -> Iterator[None]:
    pg_ctl("stop")
    yield
    pg_ctl("start")


@contextmanager
def preloading(preloads: bool) -> Iterator[None]:
    """Restarts the server in either case, so that both start equally cold."""
    if preloads:
        administer("ALTER SYSTEM SET shared_preload_libraries = flake")
    try:
        with stopped():
            pass
        yield
    finally:
        if preloads:
            administer("ALTER SYSTEM RESET shared_preload_libraries")
            with stopped():
                pass


@contextmanager
def autovacuum_on() -> Iterator[None]:
    administer("ALTER SYSTEM SET autovacuum = on")
    try:
        administer("SELECT pg_reload_conf()")
        yield
    finally:
        administer("ALTER SYSTEM RESET autovacuum")
        administer("SELECT pg_reload_conf()")
