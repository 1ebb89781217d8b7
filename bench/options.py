"""The command line."""

import argparse
import sys
from dataclasses import dataclass
from fnmatch import fnmatch

from bench.workloads import WORKLOADS

VAULT_SECTIONS = ["vault_load", "vault_streams", "vault_current"]
HEAP_SECTIONS = [*VAULT_SECTIONS, "json", "inserts", "lookup", "changes", "pgbench", "soak"]
ONE_TABLE_SECTIONS = ["load", "size", "hot", "cold", "memory"]
WHOLE_QUERY_SECTIONS = ["tpch", "spill", "parallel", "tpcds", "weblog", "vault"]
YARDSTICK_SECTIONS = ["clickhouse", "bandwidth"]
STORAGE_SECTIONS = ["s3", "encryption", "shards", "catalog"]
SERVICE_SECTIONS = ["anchors", "preloading"]
OWN_DATA_SECTIONS = ["skew", "pruning", "parquet", *STORAGE_SECTIONS, *SERVICE_SECTIONS, "history"]
SECTIONS = [
    *ONE_TABLE_SECTIONS,
    *WHOLE_QUERY_SECTIONS,
    *YARDSTICK_SECTIONS,
    *OWN_DATA_SECTIONS,
    *HEAP_SECTIONS,
]


@dataclass(frozen=True)
class Options:
    scales: list[float]
    sections: list[str]
    query_patterns: list[str]
    runs: int
    seconds: int | None
    timeout: float
    heap: bool
    explain: bool
    reload: bool
    settings: list[str]

    def selects(self, query_name: str) -> bool:
        return any(fnmatch(query_name, pattern) for pattern in self.query_patterns)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="make bench BENCH_ARGS=...", allow_abbrev=False)
    add = parser.add_argument
    add("--scale", nargs="+", type=float, default=[1, 10], help="scale factors (default: 1 10)")
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="default: all")
    add("--queries", nargs="+", default=["*"], metavar="GLOB", help="default: all")
    add("--runs", type=int, default=5, help="runs of which the median counts (default: 5)")
    add("--seconds", type=int, help="of pgbench (default: 600) and of soak (default: 1800)")
    add("--timeout", type=float, default=60, help="seconds for a whole query (default: 60)")
    add("--no-heap", action="store_true", help="compare with DuckDB only")
    add("--explain", action="store_true", help="print flake's EXPLAIN ANALYZE of each query")
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="settings for PostgreSQL")
    # tools/bench acts on these two.
    add("--keep", action="store_true", help="leave the loaded cluster running, and use it again")
    add("--discard", action="store_true", help="stop and remove the kept cluster")
    add("--reload", action="store_true", help="load the kept cluster's flake tables again")
    add("--check-options", action="store_true", help=argparse.SUPPRESS)
    return parser


def parse_options() -> Options:
    parser = make_parser()
    arguments = parser.parse_args()
    if not all(0 < scale < float("inf") for scale in arguments.scale) or arguments.runs < 1:
        parser.error("--scale and --runs must be positive")
    if not 0 < arguments.timeout < 10**6:
        parser.error("--timeout must be positive, and under a million")
    if arguments.seconds is not None and arguments.seconds < 2:
        parser.error("--seconds must be at least 2")
    sections = [s for s in arguments.sections if not (arguments.no_heap and s in HEAP_SECTIONS)]
    if not sections:
        parser.error("these sections compare with heap, so --no-heap leaves nothing to run")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes NAME=VALUE")

    names = dict.fromkeys(query.name for workload in WORKLOADS for query in workload.queries())
    for pattern in arguments.queries:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f'no query matches "{pattern}"; there are: {" ".join(names)}')

    if arguments.check_options:
        sys.exit(0)
    return Options(
        scales=sorted(set(arguments.scale)),
        sections=sections,
        query_patterns=arguments.queries,
        runs=arguments.runs,
        seconds=arguments.seconds,
        timeout=arguments.timeout,
        heap=not arguments.no_heap,
        explain=arguments.explain,
        reload=arguments.reload,
        settings=arguments.set,
    )
