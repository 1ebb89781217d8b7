"""A PostgreSQL database whose tables all use one access method."""

from collections.abc import Iterable, Iterator
from copy import copy as shallow_copy
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow

from bench import cluster
from bench.engine import Rows, evict_from_page_cache, literal, seconds_of
from bench.workload import Table

ACCESS_METHODS = ["flake", "heap"]
COPY_BLOCK_BYTES = 128 * 1024


def read_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(COPY_BLOCK_BYTES):
            yield block


class Postgres:
    def __init__(
        self,
        access_method: str,
        label: str,
        settings: list[str],
        fresh: bool,
        template: "Postgres | None" = None,
    ) -> None:
        self.name = access_method
        self.database = f"{label}_{access_method}".replace(".", "_")
        settings = [f"default_table_access_method={access_method}", *settings]
        self.connection_options = " ".join(f"-c {setting}" for setting in settings)
        self._connection: psycopg.Connection[TupleRow] | None = None
        self._postmaster = 0

        if fresh:
            self.drop()
        if not cluster.administer(f"SELECT 1 FROM pg_database WHERE datname = '{self.database}'"):
            source = ""
            if template:
                template.close()
                source = f"TEMPLATE {template.database} STRATEGY file_copy"
            cluster.administer(f"CREATE DATABASE {self.database} {source}")
        if access_method != "heap":
            with psycopg.connect(dbname=self.database) as connection:
                connection.execute(f"CREATE EXTENSION IF NOT EXISTS {access_method}")

    def connect(self) -> psycopg.Connection[TupleRow]:
        """Connects on first use, and again after close() or a restart of the server."""
        if self._connection is None or self._postmaster != cluster.postmaster_pid():
            self.close()
            self._postmaster = cluster.postmaster_pid()
            # Never prepared: DuckDB parses and plans on every run too.
            self._connection = psycopg.connect(
                dbname=self.database,
                options=self.connection_options,
                autocommit=True,
                prepare_threshold=None,
            )
        return self._connection

    def variant(self, *settings: str) -> "Postgres":
        """Another connection to the same database, with more settings."""
        other = shallow_copy(self)
        other._connection = None
        other.connection_options += "".join(f" -c {setting}" for setting in settings)
        return other

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def drop(self) -> None:
        self.close()
        cluster.administer(f"DROP DATABASE IF EXISTS {self.database} WITH (FORCE)")

    def run(self, sql: str) -> psycopg.Cursor[TupleRow]:
        try:
            return self.connect().execute(sql)
        except psycopg.Error as error:
            error.add_note(f"In database {self.database}: {sql}")
            raise

    def fetch(self, sql: str) -> Rows:
        cursor = self.run(sql)
        return cursor.fetchall() if cursor.description else []

    def fetch_number(self, sql: str) -> int:
        return int(str(self.fetch(sql)[0][0]))

    def copy(self, table_name: str, csv_blocks: Iterable[bytes]) -> None:
        statement = f"COPY {table_name} FROM STDIN (FORMAT csv, HEADER)"
        with self.connect().cursor().copy(statement) as copy:
            for block in csv_blocks:
                copy.write(block)

    def has(self, table: Table) -> bool:
        return self.fetch(f"SELECT to_regclass('{table.name}')") != [(None,)]

    def load(self, table: Table, csv: Path, by_server: bool = False) -> float:
        """The server reads the file itself, or else gets it through STDIN."""

        def create_and_copy() -> None:
            with self.connect().transaction():
                self.fetch(f"CREATE TABLE {table.name} ({table.columns})")
                if by_server:
                    self.fetch(f"COPY {table.name} FROM {literal(csv)} (FORMAT csv, HEADER)")
                else:
                    self.copy(table.name, read_blocks(csv))

        self.fetch("SET statement_timeout = 0")
        self.fetch(f"DROP TABLE IF EXISTS {table.name}")
        self.fetch("CHECKPOINT")
        seconds = seconds_of(create_and_copy)
        if self.name == "heap":
            self.fetch(f"VACUUM ANALYZE {table.name}")
        # Or the writes would compete with whatever is timed next.
        self.fetch("CHECKPOINT")
        self.fetch("RESET statement_timeout")
        return seconds

    def size(self, tables: list[Table]) -> int:
        """Counts the extension's own tables too."""
        names = ", ".join(f"'{table.name}'::regclass" for table in tables)
        return self.fetch_number(
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind IN ('r', 'm') "
            f"AND (oid IN ({names}) OR relnamespace = to_regnamespace('flake'))"
        )

    def go_cold(self) -> None:
        oid = self.fetch_number(f"SELECT oid FROM pg_database WHERE datname = '{self.database}'")
        self.close()
        with cluster.stopped():
            evict_from_page_cache((cluster.data_directory() / "base" / str(oid)).iterdir())
        self.connect()
