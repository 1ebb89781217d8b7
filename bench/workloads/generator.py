"""Tables that a query of DuckDB makes up."""

from collections.abc import Callable
from pathlib import Path

import duckdb

from bench.workload import Table


def generator(macros: str, query: str, rows_per_scale: int) -> Callable[[Table, float, Path], None]:
    """In the query, $rows stands for the number of rows."""

    def generate(table: Table, scale: float, path: Path) -> None:
        with duckdb.connect() as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute(macros)
            rows = query.replace("$rows", str(round(rows_per_scale * scale)))
            connection.sql(rows).write_csv(str(path), header=True)

    return generate
