"""Runs seeded random changes and one-table queries on heap and flake, and compares them.

usage: one_table [FIRST_SEED [SEEDS]]   Connects as the PG* variables say, to a scratch server.
"""

import os
import random
import re
import subprocess
import sys

import data
import queries

DATABASE = "flake_random"
ROWS = 9000
QUERIES_PER_SETTING = 40
CHANGES_PER_ROUND = 8
ROW_ERRORS = ("22", "0A000")  # The second is what casting NaN to an integer raises.
PARALLEL = "SET parallel_setup_cost = 0; SET max_parallel_workers_per_gather = 2;"

# Each with whether the engine sees the rows in the table's order.
SETTINGS = [
    ("", True),
    ("SET flake.enable_avx2 = off;", True),
    ("SET flake.query_memory = '1MB';", False),
    (PARALLEL, False),
    (PARALLEL + "SET flake.query_memory = '1MB'; SET parallel_leader_participation = off;", False),
]


def psql(script, database=DATABASE, stop_on_error=True):
    command = ["psql", "-XqAt", "-d", database, "-v", f"ON_ERROR_STOP={int(stop_on_error)}"]
    environment = {**os.environ, "PGCLIENTENCODING": "UTF8"}
    done = subprocess.run(
        command, input=script, capture_output=True, encoding="utf-8", env=environment, check=False
    )
    if done.returncode != 0:
        sys.exit(f"psql failed: {done.stderr[-2000:]}")
    return done.stdout


def outcomes(access_method, settings, statements):
    """Each statement's SQLSTATE and rows."""
    script = f"""
        SET search_path = on_{access_method}; SET flake.engine = force; SET jit = off;
        SET enable_sort = off; SET work_mem = '64MB'; SET max_parallel_workers_per_gather = 0;
        {settings}\n"""
    script += "".join(f"{statement};\n\\echo @@ :SQLSTATE\n" for statement in statements)
    parts = re.split(r"^@@ (\w{5})\n", psql(script, stop_on_error=False), flags=re.MULTILINE)
    return [
        (state, rows.splitlines()) for rows, state in zip(parts[::2], parts[1::2], strict=False)
    ]


def without_spelling(row):
    """Of equal keys or extremes, the one that is seen first decides how the result prints."""
    row = re.sub(r"(\.\d*?)0+(?=\||$)", r"\1", row)
    row = re.sub(r"(\.| +)(?=\||$)", "", row)
    row = re.sub(r"(?<![^|])-0(?=\||$)", "0", row)
    return re.sub(r"(?<![^|])(?:(\d+) mons? ?)?(?:(\d+) days)?(?=\||$)", in_days, row)


def in_days(match):
    return match[0] and f"{int(match[1] or 0) * 30 + int(match[2] or 0)} days"


def difference(statement, heap, flake, in_order):
    if heap[0] != "00000" or flake[0] != "00000":
        # Of several rows that would fail, a batch may come to another one first.
        both_fail = all(state.startswith(ROW_ERRORS) for state in (heap[0], flake[0]))
        return None if both_fail else f"SQLSTATE {heap[0]} on heap, {flake[0]} on flake"
    arrange = list if " LIMIT " in statement else sorted
    sides = [arrange(heap[1]), arrange(flake[1])]
    if sides[0] != sides[1] and not in_order:
        sides = [arrange(map(without_spelling, rows)) for rows in sides]
    for expected, actual in zip(*sides, strict=False):
        if expected != actual:
            return f"heap:  {expected}\nflake: {actual}"
    if len(sides[0]) != len(sides[1]):
        return f"{len(sides[0])} rows on heap, {len(sides[1])} on flake"
    return None


def compare(seed, statements, zone, settings, in_order):
    """Returns how many statements gave rows, and how many differed."""
    answered = failed = 0
    on_heap = outcomes("heap", zone, statements)
    on_flake = outcomes("flake", zone + settings, statements)
    for statement, heap, flake in zip(statements, on_heap, on_flake, strict=True):
        answered += bool(heap[1])
        if problem := difference(statement, heap, flake, in_order):
            failed += 1
            print(f"seed {seed}: {zone}{settings}\n{statement};\n{problem}\n", flush=True)
    return answered, failed


def align_heap(table):
    """Puts heap's own rows into flake's order, which an INSERT would not keep."""
    psql(f"""
        SET flake.engine = off;
        CREATE TABLE on_heap.ordered USING heap AS
            SELECT h.* FROM on_heap.{table} h
            LEFT JOIN (SELECT id, ctid AS place FROM on_flake.{table}) f USING (id) ORDER BY place;
        DROP TABLE on_heap.{table};
        ALTER TABLE on_heap.ordered RENAME TO {table};""")


def run_seed(seed):
    """Each setting meets the table after more changes. Returns the sums of compare()."""
    rng = random.Random(seed)
    extremes = seed % 2 == 1
    table = f"t{seed}"
    zone = f"SET timezone = '{rng.choice(['UTC', 'America/New_York', 'America/St_Johns'])}';"
    psql(data.table_script(rng, table, ROWS, extremes))
    results = []
    for turn, (settings, in_order) in enumerate(rng.sample(SETTINGS, len(SETTINGS))):
        generator = queries.Generator(rng, table, extremes, in_order)
        statements = [generator.query() for _ in range(QUERIES_PER_SETTING)]
        results.append(compare(seed, statements, zone, settings, in_order))
        if rng.random() < 0.5:
            psql(f"SELECT flake.compact('on_flake.{table}')")
        first = turn * CHANGES_PER_ROUND
        changes = [generator.change(first + number) for number in range(CHANGES_PER_ROUND)]
        results.append(compare(seed, [*changes, f"TABLE {table}"], zone, settings, True))
        align_heap(table)
    return tuple(map(sum, zip(*results, strict=True)))


def main():
    long_run = os.environ.get("FLAKE_LONG_TESTS") == "1"
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 100 * long_run
    seeds = int(sys.argv[2]) if len(sys.argv) > 2 else 20 if long_run else 4
    psql(
        f"DROP DATABASE IF EXISTS {DATABASE}; CREATE DATABASE {DATABASE} TEMPLATE template0;",
        "postgres",
    )
    psql("CREATE EXTENSION flake; CREATE SCHEMA on_heap; CREATE SCHEMA on_flake;")
    has_icu = psql("SELECT 1 FROM pg_collation WHERE collname = 'en-x-icu'") != ""
    psql('CREATE COLLATION english FROM "{}"'.format("en-x-icu" if has_icu else "C"))
    answered, failed = map(sum, zip(*map(run_seed, range(first, first + seeds)), strict=True))
    total = seeds * len(SETTINGS) * (QUERIES_PER_SETTING + CHANGES_PER_ROUND + 1)
    print(f"{total} statements, {answered} with rows, {failed} different")
    if failed or answered < total / 2:
        sys.exit(1)
    psql(f"DROP DATABASE {DATABASE}", "postgres")


if __name__ == "__main__":
    main()
