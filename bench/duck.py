"""DuckDB, in this process, on a database file of its own."""

import os
import re
from pathlib import Path

import duckdb

from bench.engine import Rows, evict_from_page_cache, literal, seconds_of
from bench.workload import Table

# PostgreSQL's meaning of the text that both engines get.
DIALECT = """
SET integer_division = true;
SET default_null_order = 'nulls_last_on_asc_first_on_desc';
CREATE TEMPORARY MACRO encode(bytes, format) AS lower(hex(bytes));
CREATE TEMPORARY MACRO decode(digits, format) AS unhex(digits);
"""


def load_statement(table: Table, csv: Path) -> str:
    """A quoted empty string is not NULL, and bytea is written as \\x and hexadecimal digits."""
    binary = re.findall(r"(\w+) bytea", table.columns)
    if not binary:
        return f"COPY {table.name} FROM {literal(csv)} (HEADER, ALLOW_QUOTED_NULLS false)"
    decoded = ", ".join(f"unhex({column}[3:]) AS {column}" for column in binary)
    rows = (
        f"read_csv({literal(csv)}, header = true, all_varchar = true, allow_quoted_nulls = false)"
    )
    return f"INSERT INTO {table.name} SELECT * REPLACE ({decoded}) FROM {rows}"


class Duck:
    name = "DuckDB"

    def __init__(self, directory: Path, fresh: bool) -> None:
        self._path = directory / f"duckdb-{duckdb.__version__}.db"
        if fresh:
            self._path.unlink(missing_ok=True)
            self._path.with_suffix(".db.wal").unlink(missing_ok=True)
        self._connection = self._connect()
        self.run("SELECT 1")  # Imports Arrow, which must not count as a query's time.

    def _connect(self) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(self._path, config={"threads": len(os.sched_getaffinity(0))})
        connection.execute("SET enable_progress_bar = false")
        connection.execute(DIALECT)
        return connection

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str) -> object:
        return self._connection.sql(sql).to_arrow_table()

    def fetch(self, sql: str) -> Rows:
        return self._connection.execute(sql).fetchall()

    def has(self, table: Table) -> bool:
        return (table.name,) in self.fetch("SHOW TABLES")

    def load(self, table: Table, csv: Path) -> float:
        self.fetch(f"DROP TABLE IF EXISTS {table.name}")
        statements = (
            f"BEGIN; CREATE TABLE {table.name} ({table.columns}); "
            f"{load_statement(table, csv)}; COMMIT; CHECKPOINT"
        )
        return seconds_of(lambda: self.fetch(statements))

    def size(self, tables: list[Table]) -> int:
        return self._path.stat().st_size

    def parquet_size(self, table: Table) -> int:
        path = self._path.with_suffix(".parquet")
        self.fetch(f"COPY {table.name} TO {literal(path)} (FORMAT parquet, COMPRESSION zstd)")
        size = path.stat().st_size
        path.unlink()
        return size

    def go_cold(self) -> None:
        self.close()
        evict_from_page_cache([self._path])
        self._connection = self._connect()
