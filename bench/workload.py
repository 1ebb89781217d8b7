"""What a workload consists of, and how its SQL files are read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"


@dataclass(frozen=True)
class Table:
    name: str
    columns: str  # In SQL that PostgreSQL and DuckDB both accept, as is a query.


@dataclass(frozen=True)
class Query:
    name: str
    sql: str

    @property
    def is_ordered(self) -> bool:
        return "order by" in self.sql.lower()

    def mentions(self, table: Table) -> bool:
        return re.search(rf"\b{table.name}\b", self.sql, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Workload:
    name: str
    tables: Callable[[], list[Table]]
    queries: Callable[[], list[Query]]
    # Writes a table at a scale factor as CSV with a header, the same rows every time.
    generate: Callable[[Table, float, Path], None]
    # Whether it must be no larger than Parquet, or its size is only reported.
    has_size_bar: bool = False
    # Whether an ORDER BY may leave ties, so that right answers can differ in order.
    has_ties: bool = False


def read_tables(path: Path) -> list[Table]:
    """Reads CREATE TABLE statements."""
    statements = re.findall(r"CREATE TABLE (\w+) \((.*?)\);", path.read_text(), re.DOTALL)
    return [Table(name, columns) for name, columns in statements]


def read_queries(path: Path) -> list[Query]:
    """Reads statements that each follow a line "-- name: what it measures"."""
    statements = re.findall(r"^-- (\w+):[^\n]*\n(.*?);$", path.read_text(), re.DOTALL | re.M)
    return [Query(name, sql) for name, sql in statements]
