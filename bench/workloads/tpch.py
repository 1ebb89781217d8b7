"""TPC-H, and a workload of one-table queries on the same data."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.workload import Query, Table, Workload, read_queries, read_tables
from bench.workloads.extension import fetch_pairs

HERE = Path(__file__).parent
ONE_TABLE_QUERIES = ["q1", "q6"]


def tables() -> list[Table]:
    return read_tables(HERE / "tpch_tables.sql")


@cache
def queries() -> list[Query]:
    texts = fetch_pairs("tpch", "FROM tpch_queries()")
    return [Query(f"q{number}", sql) for number, sql in texts.items()]


def scan_queries() -> list[Query]:
    standard = [query for query in queries() if query.name in ONE_TABLE_QUERIES]
    return standard + read_queries(HERE / "tpch_queries.sql")


def generate(table: Table, scale: float, path: Path) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    arguments = ["csv", f"--scale-factor={scale}", f"--tables={table.name}", "--stdout"]
    with path.open("wb") as output:
        subprocess.run([generator, *arguments], stdout=output, check=True)


TPCH = Workload("tpch", tables, queries, generate)
TPCH_SCANS = Workload("tpch", tables, scan_queries, generate, has_size_bar=True)
LINEITEM = next(table for table in tables() if table.name == "lineitem")
