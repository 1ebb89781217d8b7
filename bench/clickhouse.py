"""ClickHouse, in this process, with a database for each workload and scale factor."""

import os
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.engine import Rows, literal
from bench.workload import BUILD, Table

# Its documentation advises LowCardinality for strings with fewer values than this.
FEW_VALUES = 10_000
TIMEOUT_SECONDS = 30

# PostgreSQL's meaning of the text that both engines get, and of its CSV files. No run may
# profit from an earlier one's results.
DIALECT = f"""
SET max_threads = {len(os.sched_getaffinity(0))}, max_insert_threads = 1, session_timezone = 'UTC',
    join_use_nulls = 1, aggregate_functions_null_for_empty = 1, cast_keep_nullable = 1,
    format_csv_null_representation = '', input_format_csv_empty_as_default = 0,
    input_format_csv_trim_whitespaces = 0, use_query_condition_cache = 0;
CREATE OR REPLACE FUNCTION strpos AS (string, part) -> position(string, part)
"""

TYPES = {
    "smallint": "Int16",
    "integer": "Int32",
    "bigint": "Int64",
    "float8": "Float64",
    "numeric": "Decimal",
    "boolean": "Bool",
    "date": "Date",
    "timestamp": "DateTime64(6)",
    "uuid": "UUID",
    "char": "String",
    "varchar": "String",
    "text": "String",
}

# Its peers keep the bounds of each block of rows without being asked.
STORAGE = """ENGINE = MergeTree ORDER BY tuple()
SETTINGS add_minmax_index_for_numeric_columns = 1, add_minmax_index_for_temporal_columns = 1"""


class ClickHouseError(Exception):
    pass


def library() -> ModuleType:
    """Loaded late: it brings threads and an allocator, which no other section should feel."""
    return import_module("chdb")


def column_types(table: Table) -> dict[str, str]:
    columns = re.findall(r"(\w+) (\w+)(\([\d, ]+\))?", table.columns)
    return {name: TYPES[kind] + size * (kind == "numeric") for name, kind, size in columns}


def fitted(plain_type: str, has_nulls: object, values: object) -> str:
    nullable = f"Nullable({plain_type})" if has_nulls else plain_type
    is_coded = plain_type == "String" and int(str(values)) < FEW_VALUES
    return f"LowCardinality({nullable})" if is_coded else nullable


class ClickHouse:
    name = "ClickHouse"

    def __init__(self, label: str) -> None:
        self._connection = library().connect(str(BUILD / "bench" / f"chdb-{self.version()}"))
        self.run(DIALECT)
        self.run(f"CREATE DATABASE IF NOT EXISTS `{label}`")
        self.run(f"USE `{label}`")
        self.run(f"SET max_execution_time = {TIMEOUT_SECONDS}")

    @staticmethod
    def version() -> str:
        return str(library().engine_version)

    def close(self) -> None:
        self._connection.close()

    def _query(self, sql: str, result_format: str) -> Any:
        try:
            return self._connection.query(sql, result_format)
        except RuntimeError as error:
            raise ClickHouseError(str(error).splitlines()[0]) from None

    def run(self, sql: str) -> object:
        return self._query(sql, "Native")

    def fetch(self, sql: str) -> Rows:
        table = self._query(sql, "ArrowTable")
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def has(self, table: Table) -> bool:
        return self.fetch(f"EXISTS TABLE {table.name}") == [(1,)]

    def load(self, table: Table, csv: Path) -> None:
        """Gives each column the tightest type for its values, and leaves no merge for later."""
        types = column_types(table)
        structure = ", ".join(f"{name} Nullable({kind})" for name, kind in types.items())
        source = f"file({literal(csv)}, CSVWithNames, '{structure}')"
        survey = ", ".join(f"max({name} IS NULL), uniq({name})" for name in types)
        self.run("SET max_execution_time = 0")
        (found,) = self.fetch(f"SELECT {survey} FROM {source}")
        columns = ", ".join(
            f"{name} {fitted(kind, *found[2 * at : 2 * at + 2])}"
            for at, (name, kind) in enumerate(types.items())
        )
        self.run(f"CREATE OR REPLACE TABLE unfinished ({columns}) {STORAGE}")
        self.run(f"INSERT INTO unfinished SELECT * FROM {source}")
        self.run("OPTIMIZE TABLE unfinished FINAL")
        self.run(f"RENAME TABLE unfinished TO {table.name}")
        self.run(f"SET max_execution_time = {TIMEOUT_SECONDS}")
