"""Fetching one whole row of lineitem at random through a B-tree."""

import time
from statistics import median

from bench.answers import difference, is_identical
from bench.driver import drive
from bench.lineitem import Lineitem, order_key
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_rate, as_ratio, print_table, progress

LOOKUPS_PER_SCALE = 50_000
FEWEST_LOOKUPS = 2000

LOOKUP = "SELECT * {} FROM lineitem WHERE l_orderkey = {} AND l_linenumber = 1"

LOOP = f"""
    CREATE FUNCTION look_up(lookups integer, orders bigint) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        n bigint;
        item lineitem;
    BEGIN
        FOR i IN 1..lookups LOOP
            n := 1 + floor(random() * orders);
            {LOOKUP.format("INTO STRICT item", order_key("n"))};
        END LOOP;
    END $$"""


def from_client(database: Postgres, lookups: int, orders: int) -> float:
    script = f"\\set n random(1, {orders})\n\\set key {order_key(':n')}\n"
    return drive(
        database, f"--transactions={lookups}", script=script + LOOKUP.format("", ":key")
    ).rate


def in_server(database: Postgres, lookups: int, orders: int) -> float:
    started = time.perf_counter()
    database.fetch(f"SELECT look_up({lookups}, {orders})")
    return lookups / (time.perf_counter() - started)


def prepare(database: Postgres) -> None:
    progress(f"Indexing lineitem on {database.name}")
    database.fetch("ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber)")
    database.fetch(LOOP)
    database.fetch("CHECKPOINT")


def run(options: Options, report: Report) -> None:
    lineitem = Lineitem(options)
    lookups = max(round(LOOKUPS_PER_SCALE * min(lineitem.scale, 1)), FEWEST_LOOKUPS)
    rows = []
    with lineitem.copy("flake") as flake, lineitem.copy("heap") as heap:
        prepare(flake)
        prepare(heap)
        sample = LOOKUP.format("", order_key(str(lineitem.orders)))
        ours, theirs = flake.fetch(sample), heap.fetch(sample)
        report.note_difference("lookup", "heap", difference(ours, theirs, True, is_identical))

        for name, way in [("from a client", from_client), ("in a PL/pgSQL loop", in_server)]:
            progress(f"Looking up rows {name}")
            _warm_up, *rounds = [
                [way(database, lookups, lineitem.orders) for database in (flake, heap)]
                for _ in range(1 + options.runs)
            ]
            rates = [median(column) for column in zip(*rounds, strict=True)]
            rows.append([name, *map(as_rate, rates), as_ratio(rates[0] / rates[1])])
            report.rate_bar(f"rate of lookups {name} against heap", rates[0] / rates[1], 1 / 3)

    title = f"B-tree lookups of one row of {lineitem.title}, median of {options.runs}"
    print_table(title, ["lookups", "flake /s", "heap /s", "ratio"], rows)
