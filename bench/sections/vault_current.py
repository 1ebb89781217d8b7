"""The current records of a large satellite, through a PIT table and by a window."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from math import ceil

import psycopg

from bench.answers import difference, is_identical
from bench.engine import Rows, seconds_of
from bench.options import Options
from bench.postgres import ACCESS_METHODS, Postgres
from bench.report import Report, as_ms, as_ratio, print_table, progress
from bench.sections.hot import explain, median_times
from bench.workload import Query

KEYS = 1_910_000
LOADS = 36
BAR = 10
# Heap is stopped when it has taken this many times flake's time, and at least the second figure.
HEAP_PATIENCE = 15
HEAP_LEAST_SECONDS = 5
HEAP_SETTINGS = ["work_mem=256MB", "maintenance_work_mem=2GB"]

# A key changes in 32 of the loads, or for one in 1,000 only in the first. So current records lie in
# the first load and the last five, and a range of times would prune nothing.
IS_IN_LOAD = "(k % 1000 = 0 AND {0} = 0 OR k % 1000 > 0 AND (k + {0}) % 36 >= 4)"
LAST_LOAD = (
    "CASE WHEN k % 1000 = 0 THEN 0 WHEN (k + 35) % 36 < 4 THEN 34 - (k + 35) % 36 ELSE 35 END"
)
LOAD_TS = "timestamp '2025-01-01' + ({0}) * interval '1 day'"

TOTALS = "SELECT segment, count(*), sum(credit_limit) FROM {} GROUP BY segment ORDER BY segment"
PIT_JOIN = Query("PIT join", TOTALS.format("cpit JOIN sat USING (customer_hk, load_ts)"))
WINDOW = Query(
    "window",
    TOTALS.format(
        "(SELECT *, row_number() OVER (PARTITION BY customer_hk ORDER BY load_ts DESC) AS n "
        "FROM sat) AS numbered WHERE n = 1"
    ),
)


def add_load(database: Postgres, number: int) -> None:
    with closing(database.variant()) as connection:
        connection.run(
            f"INSERT INTO sat SELECT customer_hk, {LOAD_TS.format(number)}, 'crm', country, "
            f"(k + {number}) % 5, (k + {number * 7919}) % 50000 "
            f"FROM keys WHERE {IS_IN_LOAD.format(number)}"
        )


def load(database: Postgres, keys: int) -> None:
    """Heap's tables are unlogged only so that they load faster."""
    create = "CREATE UNLOGGED TABLE" if database.name == "heap" else "CREATE TABLE"
    database.run(
        f"{create} keys AS SELECT k, md5(k::text)::uuid AS customer_hk, "
        "('{US,DE,GB,FR,JP,BR,IN}'::text[])[1 + k % 7] AS country "
        f"FROM generate_series(1, {keys}) AS k"
    )
    database.run(
        f"{create} sat (customer_hk uuid, load_ts timestamp, record_source text, "
        "country text, segment smallint, credit_limit integer)"
    )
    # One INSERT into a flake table uses all cores by itself.
    connections = len(os.sched_getaffinity(0)) if database.name == "heap" else 1
    with ThreadPoolExecutor(connections) as threads:
        list(threads.map(partial(add_load, database), range(LOADS)))
    database.run(
        f"{create} cpit AS SELECT customer_hk, {LOAD_TS.format(LAST_LOAD)} AS load_ts FROM keys"
    )
    if database.name == "heap":
        database.run("CREATE UNIQUE INDEX ON sat (customer_hk, load_ts)")
        database.run("CREATE UNIQUE INDEX ON cpit (customer_hk)")
        database.run("VACUUM ANALYZE sat, cpit")


def run_heap(heap: Postgres, query: Query, limit: float | None) -> tuple[float, Rows | None]:
    """Returns no rows if the query was stopped at the limit."""
    rows: Rows = []
    heap.close()
    heap.run(f"SET statement_timeout = {round((limit or 0) * 1000)}")
    try:
        return seconds_of(lambda: rows.extend(heap.fetch(query.sql))), rows
    except psycopg.errors.QueryCanceled:
        if limit is None:
            raise
        return limit, None


def report_pruning(flake: Postgres, report: Report) -> None:
    plan = "\n".join(str(line) for (line,) in flake.fetch(f"EXPLAIN ANALYZE {PIT_JOIN.sql}"))
    pruned = sum(map(int, re.findall(r"Partitions Pruned by Join Filter: (\d+)", plan)))
    total = flake.fetch_number(
        "SELECT partitions FROM flake.tables WHERE relation = 'sat'::regclass"
    )
    figure = f"{pruned} of {total}"
    report.bar("partitions that the PIT join prunes at run time", figure, "some", pruned > 0)


def run(options: Options, report: Report) -> None:
    keys = ceil(KEYS * options.scales[0])
    progress(f"Loading a satellite of {keys:,} keys")
    flake, heap = (
        Postgres(name, "vault_current", [*settings, *options.settings], True)
        for name, settings in zip(ACCESS_METHODS, [[], HEAP_SETTINGS], strict=True)
    )
    load(flake, keys)
    load(heap, keys)
    heap.run("CHECKPOINT")

    rows = []
    # Both forms have this answer. Getting it warms heap up.
    expected = heap.fetch(PIT_JOIN.sql)
    for query in PIT_JOIN, WINDOW:
        progress(f"Running the {query.name}")
        answer = flake.fetch(query.sql)
        (ours,) = median_times(options.runs, (flake, query.sql))
        limit = max(HEAP_PATIENCE * ours, HEAP_LEAST_SECONDS) if query is WINDOW else None
        theirs, their_answer = run_heap(heap, query, limit)
        found = difference(answer, their_answer or expected, True, is_identical)
        report.note_difference(f"current records by {query.name}", "heap", found)
        over = "" if their_answer else "over "
        ratio = over + as_ratio(theirs / ours)
        rows.append([query.name, as_ms(ours), over + as_ms(theirs), ratio])
        measure = f"current records by {query.name}, speed against heap"
        report.bar(measure, ratio, f"at least {BAR}x", theirs / ours >= BAR)
        if options.explain:
            explain(flake, query, "the satellite")
    report_pruning(flake, report)

    title = f"{keys:,} current records of {flake.fetch_number('SELECT count(*) FROM sat'):,}"
    print_table(title, ["form", "flake ms", "heap ms", "faster by"], rows)
    flake.drop()
    heap.drop()
