"""TPC-H's tables, its one-table queries, and more one-table queries on the same data."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.workload import BUILD, Query, Table, Workload, read_queries, read_tables

HERE = Path(__file__).parent
STANDARD_QUERIES = [1, 6]

# The extension needs its own version of DuckDB, so this runs in another environment.
PRINT_QUERIES = """
import duckdb, importlib.resources, json
connection = duckdb.connect()
directory = importlib.resources.files("duckdb_extension_tpch") / "extensions"
connection.load_extension(str(directory / f"v{duckdb.__version__}" / "tpch.duckdb_extension"))
print(json.dumps(dict(connection.execute("FROM tpch_queries()").fetchall())))
"""


@cache
def queries() -> list[Query]:
    python = BUILD / "venv/queries/bin/python"
    texts = json.loads(subprocess.check_output([python, "-c", PRINT_QUERIES]))
    standard = [Query(f"q{number}", texts[str(number)]) for number in STANDARD_QUERIES]
    return standard + read_queries(HERE / "tpch_queries.sql")


def generate(table: Table, scale: float, path: Path) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    arguments = ["csv", f"--scale-factor={scale}", f"--tables={table.name}", "--stdout"]
    with path.open("wb") as output:
        subprocess.run([generator, *arguments], stdout=output, check=True)


TPCH = Workload("tpch", read_tables(HERE / "tpch_tables.sql"), queries, generate, has_size_bar=True)
LINEITEM = next(table for table in TPCH.tables if table.name == "lineitem")
