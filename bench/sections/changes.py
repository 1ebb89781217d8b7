"""UPDATE and DELETE of a tenth of lineitem, and flake's scans afterwards, before any compaction."""

from statistics import geometric_mean

from bench.answers import difference, is_identical
from bench.engine import time_query
from bench.lineitem import Lineitem, order_key
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_ms, as_ratio, print_table, progress
from bench.sections.hot import median_times
from bench.workloads.tpch import LINEITEM, TPCH_SCANS

CHECKSUM = "SELECT count(*), sum(l_quantity), sum(l_orderkey), max(l_comment) FROM lineitem"


def statements(lineitem: Lineitem) -> dict[str, str]:
    commands = {
        "UPDATE": "UPDATE lineitem SET l_quantity = l_quantity + 1",
        "DELETE": "DELETE FROM lineitem",
    }
    tenths = {
        "scattered": "l_partkey % 10 = 0",
        "adjacent": f"l_orderkey <= {order_key(str(lineitem.orders // 10))}",
    }
    return {
        f"{command} of {rows} rows": f"{sql} WHERE {condition}"
        for command, sql in commands.items()
        for rows, condition in tenths.items()
    }


def time_change(database: Postgres, sql: str) -> float:
    database.fetch(CHECKSUM)  # Warms up.
    seconds = time_query(database, sql)
    # Or the writes would compete with whatever is timed next.
    database.fetch("CHECKPOINT")
    return seconds


def slowdowns(changed: Postgres, original: Postgres, options: Options) -> dict[str, float]:
    ratios = {}
    for query in TPCH_SCANS.queries():
        if query.mentions(LINEITEM) and options.selects(query.name):
            contenders = [(changed, query.sql), (original, query.sql)]
            median_times(1, *contenders)  # Warms up.
            after, before = median_times(options.runs, *contenders)
            ratios[query.name] = after / before
    return ratios


def run(options: Options, report: Report) -> None:
    lineitem = Lineitem(options)
    rows = []
    scans: dict[str, dict[str, float]] = {}
    for name, sql in statements(lineitem).items():
        progress(f"Running {name}")
        with lineitem.copy("flake") as flake, lineitem.copy("heap") as heap:
            times = [time_change(flake, sql), time_change(heap, sql)]
            ours, theirs = flake.fetch(CHECKSUM), heap.fetch(CHECKSUM)
            report.note_difference(name, "heap", difference(ours, theirs, True, is_identical))
            if ratios := slowdowns(flake, lineitem.originals["flake"], options):
                worst = max(ratios, key=ratios.__getitem__)
                report.ratio_bar(f"scans after {name}, worst ({worst})", ratios[worst], 1.3)
                scans[name] = ratios | {"geometric mean": geometric_mean(ratios.values())}
        rows.append([name, *map(as_ms, times), as_ratio(times[0] / times[1])])
        report.ratio_bar(f"time of {name} against heap", times[0] / times[1], 1)
    lineitem.originals["flake"].close()

    header = ["statement", "flake ms", "heap ms", "ratio"]
    print_table(f"Changing a tenth of {lineitem.title}, one run", header, rows)
    print_table(
        f"flake's query times afterwards against before, median of {options.runs}",
        ["query", *scans],
        [
            [query, *(as_ratio(ratios[query]) for ratios in scans.values())]
            for query in next(iter(scans.values()), {})
        ],
    )
