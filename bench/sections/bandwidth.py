"""How near scans come to their limit, which is the time to read their bytes from memory once."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from bench import workloads
from bench.engine import seconds_of
from bench.options import Options
from bench.postgres import Postgres
from bench.report import MIB, Report, as_mib, as_ms, as_ratio, print_table
from bench.sections.whole import check, opened, patient_times
from bench.workload import Query, read_queries
from bench.workloads.tpch import LINEITEM, TPCH

BYTES_A_CORE = 512 * MIB  # Far more than any cache holds.
ROUNDS = 7
SAMPLE_ROWS = 100_000
GB = 1e9


def memory_bandwidth() -> float:
    """Bytes a second, on all cores. The C library's memchr reads as fast as memory delivers."""
    search = ctypes.CDLL(None).memchr
    search.argtypes = [ctypes.c_char_p, ctypes.c_int, ctypes.c_size_t]
    buffers = [b"x" * BYTES_A_CORE for _ in os.sched_getaffinity(0)]
    with ThreadPoolExecutor(len(buffers)) as pool:

        def read_all() -> object:
            return list(pool.map(lambda buffer: search(buffer, 0, len(buffer)), buffers))

        return len(buffers) * BYTES_A_CORE / min(seconds_of(read_all) for _ in range(ROUNDS))


def column_bytes(flake: Postgres, query: Query) -> tuple[int, int]:
    """Of the columns that the query names: as flake stores them, and as heap's values."""
    columns = set(re.findall(r"\bl_\w+", query.sql))
    stored = flake.fetch_number(
        f"SELECT sum(bytes) FROM flake.column_chunks WHERE relation = '{LINEITEM.name}'::regclass "
        f"AND column_name = ANY ('{{{','.join(columns)}}}')"
    )
    width = " + ".join(f"pg_column_size({column})" for column in columns)
    plain = flake.fetch_number(
        f"SELECT round(avg({width}) * (SELECT count(*) FROM {LINEITEM.name})) "
        f"FROM (SELECT * FROM {LINEITEM.name} LIMIT {SAMPLE_ROWS}) AS sample"
    )
    return stored, plain


def run(options: Options, report: Report) -> None:
    rows = []
    with opened(TPCH, options.scales[-1], replace(options, heap=False)) as dataset:
        dataset.need(dataset.engines, [LINEITEM])
        bandwidth = memory_bandwidth()
        for query in read_queries(Path(workloads.__file__).with_name("bandwidth_queries.sql")):
            answers = dataset.flake.fetch(query.sql), dataset.duck.fetch(query.sql)
            check(dataset, query, *answers, "DuckDB", report)
            flake, duck = patient_times(options.runs, query.sql, dataset.flake, dataset.duck)
            stored, plain = column_bytes(dataset.flake, query)
            ratios = [flake / duck, flake * bandwidth / stored, flake * bandwidth / plain]
            sizes = [as_mib(stored), as_mib(plain)]
            rows.append([query.name, *sizes, as_ms(flake), *map(as_ratio, ratios)])
    header = ["scan", "stored MiB", "plain MiB", "flake ms", "to DuckDB"]
    header += ["to reading the stored", "to reading the plain"]
    print_table(f"Scans of {dataset.title}; memory gives {bandwidth / GB:.1f} GB/s", header, rows)
