"""DuckDB's tpch and tpcds extensions, which supply the queries and TPC-DS's data.

They need their own version of DuckDB, so this file runs as a script in another environment.
"""

import importlib.resources
import json
import subprocess
import sys
from pathlib import Path

import duckdb

PYTHON = Path(__file__).resolve().parents[2] / "build/venv/queries/bin/python"


def fetch_pairs(extension: str, sql: str, database: Path | str = ":memory:") -> dict[str, str]:
    """Runs statements of which the last gives names and texts."""
    output = subprocess.check_output([PYTHON, "-P", __file__, extension, database, sql])
    pairs: dict[str, str] = json.loads(output)
    return pairs


def serve(extension: str, database: str, sql: str) -> None:
    directory = importlib.resources.files(f"duckdb_extension_{extension}") / "extensions"
    library = directory / f"v{duckdb.__version__}" / f"{extension}.duckdb_extension"
    with duckdb.connect(database) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.load_extension(str(library))
        print(json.dumps(dict(connection.execute(sql).fetchall())))


if __name__ == "__main__":
    serve(*sys.argv[1:])
