"""A Data Vault: hubs, links and satellites on hash keys, and the latest row of each key."""

import subprocess
from functools import cache
from pathlib import Path

from bench.postgres import Postgres
from bench.workload import Query, Table, Workload, read_queries, read_tables

LOADER = Path(__file__).with_name("vault_load.sql")


def tables() -> list[Table]:
    return read_tables(LOADER)


def queries() -> list[Query]:
    return read_queries(Path(__file__).with_name("vault_queries.sql"))


@cache
def loaded_vault(scale: float) -> Postgres:
    database = Postgres("heap", f"vault_source_sf{scale:g}", [], fresh=True)
    options = ["-Xq", f"--set=scale={scale}", f"--file={LOADER}", database.database]
    subprocess.run(["psql", *options], check=True)
    return database


def generate(table: Table, scale: float, path: Path) -> None:
    database = loaded_vault(scale)
    statement = f"COPY {table.name} TO STDOUT (FORMAT csv, HEADER)"
    with database.connect().cursor().copy(statement) as blocks, path.open("wb") as file:
        file.writelines(blocks)
    database.close()


VAULT = Workload("vault", tables, queries, generate)
