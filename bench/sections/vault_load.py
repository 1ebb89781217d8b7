"""Ten days of loading a Data Vault: by the same batch SQL on flake and heap, and from streams."""

import re
import subprocess
from collections import defaultdict
from math import ceil
from pathlib import Path

from bench.answers import difference, is_identical
from bench.engine import seconds_of, time_query
from bench.options import Options
from bench.postgres import ACCESS_METHODS, Postgres
from bench.report import Report, as_ms, as_ratio, print_table, progress
from bench.workloads import vault

EXAMPLE = Path(__file__).parents[2] / "examples" / "vault"
DAYS = 10
CUSTOMERS = 100_000


def read_loader(scale: float) -> tuple[str, str]:
    """Returns the definitions, and the query whose values are the statements of the load."""
    script = re.sub(r"\\(set .*|gexec)", "", vault.LOADER.read_text())
    definitions, steps = script.split("-- Every step is its own transaction.")
    return definitions, steps.replace(":scale", repr(scale))


def step_of(statement: str) -> str:
    return statement.removeprefix("CALL").replace("(", " ").split()[0]


def compare_tables(flake: Postgres, heap: Postgres, report: Report) -> None:
    for table in vault.tables():
        sql = f"SELECT count(*), sum(hash_record_extended(t, 0)) FROM {table.name} AS t"
        found = difference(flake.fetch(sql), heap.fetch(sql), True, is_identical)
        report.note_difference(f"{table.name} after the vault's load", "heap", found)


def run_batches(options: Options, report: Report) -> None:
    scale = options.scales[0]
    definitions, steps = read_loader(scale)
    flake, heap = (Postgres(name, "vault_load", options.settings, True) for name in ACCESS_METHODS)
    for database in flake, heap:
        database.run(definitions)
    heap.run("CHECKPOINT")

    # They take turns, so that a noisy moment hits both.
    ours: defaultdict[str, float] = defaultdict(float)
    theirs: defaultdict[str, float] = defaultdict(float)
    for statement in (str(value) for day in heap.fetch(steps) for value in day):
        progress(statement)
        ours[step_of(statement)] += time_query(flake, statement)
        theirs[step_of(statement)] += time_query(heap, statement)
    compare_tables(flake, heap, report)
    flake.drop()
    heap.drop()

    for times in ours, theirs:
        loaders = sum(seconds for step, seconds in times.items() if step.startswith("load_"))
        times.update({"the loaders": loaders, "all": sum(times.values())})
    print_table(
        f"Loading a Data Vault over ten days at SF{scale:g}, one run",
        ["step", "flake ms", "heap ms", "faster by"],
        [[s, as_ms(ours[s]), as_ms(theirs[s]), as_ratio(theirs[s] / ours[s])] for s in ours],
    )
    report.rate_bar("the ten-day vault load, speed against heap", theirs["all"] / ours["all"], 2)


def run_example_script(database: Postgres, name: str) -> None:
    target = f"dbname={database.database} options='{database.connection_options}'"
    subprocess.run(["psql", "-Xq", f"--file={EXAMPLE / name}", target], check=True)


def run_streams(options: Options, report: Report) -> None:
    """Heap has no streams, so its share is the batch load that checks the example."""
    scale = options.scales[0]
    database = Postgres("flake", "vault_streams", options.settings, True)
    run_example_script(database, "install.sql")
    runs = []
    for day in range(1, DAYS + 1):
        progress(f"Loading day {day} from streams")
        database.run(f"CALL vault.land({day}, {ceil(CUSTOMERS * scale)})")
        runs.append(time_query(database, "CALL vault.load_now()"))

    progress("Loading all days on heap")
    batch = seconds_of(lambda: run_example_script(database, "batch.sql"))
    for table, _, differences in database.fetch("SELECT * FROM batch.compare()"):
        found = f"{differences} rows differ" if differences else None
        report.note_difference(f"{table} loaded from streams", "heap", found)
    database.drop()

    loads = {"all ten runs": sum(runs), "the first": runs[0], "the last": runs[-1]}
    print_table(
        f"The example vault at SF{scale:g}: its task graph, and all days at once on heap, one run",
        ["runs of the graph", "flake ms", "heap ms", "faster by"],
        [[name, as_ms(s), as_ms(batch), as_ratio(batch / s)] for name, s in loads.items()],
    )
