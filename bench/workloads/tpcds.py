"""TPC-DS, with the tables, data and queries of DuckDB's extension, which PostgreSQL accepts."""

from functools import cache
from pathlib import Path

from bench.engine import literal
from bench.workload import Query, Table, Workload
from bench.workloads.extension import fetch_pairs

COLUMNS = """
CALL dsdgen(sf = 0);
SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY column_index)
FROM duckdb_columns() WHERE NOT internal GROUP BY ALL ORDER BY ALL
"""


@cache
def tables() -> list[Table]:
    return [Table(name, columns) for name, columns in fetch_pairs("tpcds", COLUMNS).items()]


@cache
def queries() -> list[Query]:
    texts = fetch_pairs("tpcds", "FROM tpcds_queries()")
    return [Query(f"ds{number}", sql) for number, sql in texts.items()]


def generate(table: Table, scale: float, path: Path) -> None:
    """The generator makes all tables at once, so they are kept for the next call."""
    database = path.with_name("dsdgen.db")
    nothing = "SELECT 1, 1 WHERE false"
    if not database.exists():
        unfinished = database.with_suffix(".unfinished")
        unfinished.unlink(missing_ok=True)
        fetch_pairs("tpcds", f"CALL dsdgen(sf = {scale}); CHECKPOINT; {nothing}", unfinished)
        unfinished.rename(database)
    copy = f"COPY {table.name} TO {literal(path)} (FORMAT csv, HEADER)"
    fetch_pairs("tpcds", f"{copy}; {nothing}", database)


TPCDS = Workload("tpcds", tables, queries, generate, has_ties=True)
