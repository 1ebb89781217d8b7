"""Runs the chosen sections at each scale factor, then prints the bars that flake must reach."""

import os
import sys

import duckdb
import psycopg

from bench import cluster
from bench.dataset import Dataset
from bench.options import Options, parse_options
from bench.report import Report
from bench.sections import (
    anchors,
    bandwidth,
    catalog,
    changes,
    clickhouse,
    cold,
    documents,
    encryption,
    growth,
    history,
    hot,
    inserts,
    load,
    lookup,
    memory,
    parquet,
    pgbench,
    preloading,
    pruning,
    resources,
    s3,
    shards,
    size,
    skew,
    soak,
    vault_current,
    vault_load,
    whole,
)
from bench.workloads import ONE_TABLE_WORKLOADS

# In running order: the others use the tables that "load" leaves.
SCALED_SECTIONS = {
    "load": load.run,
    "size": size.run,
    "hot": hot.run,
    "cold": cold.run,
    "memory": memory.run,
}

# These choose their own data. "pgbench" and "soak" turn autovacuum on for a while, and
# "clickhouse" leaves its library in this process.
SINGLE_SECTIONS = {
    "tpch": whole.run_tpch,
    "spill": resources.run_spill,
    "parallel": resources.run_parallel,
    "tpcds": whole.run_tpcds,
    "weblog": whole.run_weblog,
    "vault": whole.run_vault,
    "bandwidth": bandwidth.run,
    "skew": skew.run,
    "pruning": pruning.run,
    "json": documents.run,
    "parquet": parquet.run,
    "s3": s3.run,
    "encryption": encryption.run,
    "shards": shards.run,
    "catalog": catalog.run,
    "anchors": anchors.run,
    "preloading": preloading.run,
    "vault_load": vault_load.run_batches,
    "vault_streams": vault_load.run_streams,
    "vault_current": vault_current.run,
    "history": history.run,
    "inserts": inserts.run,
    "lookup": lookup.run,
    "changes": changes.run,
    "pgbench": pgbench.run,
    "soak": soak.run,
    "clickhouse": clickhouse.run,
}


def describe_setup(options: Options) -> None:
    settings = [f"{name}={value}" for name, value in cluster.stated_settings()]
    print(f"PostgreSQL {cluster.version()}: {', '.join(settings + options.settings)}")
    print(f"DuckDB {duckdb.__version__}, on the same {len(os.sched_getaffinity(0))} cores")


def run_scale(scale: float, options: Options, report: Report) -> None:
    fresh = "load" in options.sections
    datasets = [Dataset(workload, scale, options, fresh) for workload in ONE_TABLE_WORKLOADS]
    for name, section in SCALED_SECTIONS.items():
        if name in options.sections:
            section(datasets, options, report)
    for dataset in datasets:
        dataset.close()


def main() -> int:
    options = parse_options()
    report = Report()
    describe_setup(options)
    if SCALED_SECTIONS.keys() & options.sections:
        for scale in options.scales:
            run_scale(scale, options, report)
    for name, section in SINGLE_SECTIONS.items():
        if name in options.sections:
            section(options, report)
    growth.run(options, report)
    report.print_summary()
    return 1 if report.disagreements or report.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (psycopg.Error, duckdb.Error, OSError) as error:
        sys.exit("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]))
