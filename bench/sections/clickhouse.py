"""A second peer, on the workloads that its SQL can run."""

from contextlib import closing
from dataclasses import replace

from bench.answers import difference, is_equivalent
from bench.clickhouse import ClickHouse, ClickHouseError
from bench.dataset import Dataset, label_of
from bench.options import Options
from bench.report import Report, progress
from bench.sections.hot import print_times
from bench.sections.whole import noting_failure, opened, patient_times
from bench.workload import Query, Workload
from bench.workloads import ONE_TABLE_WORKLOADS, TPCH, WEBLOG

Times = dict[str, list[float]]


def time_beside(peer: ClickHouse, dataset: Dataset, query: Query, runs: int) -> list[float]:
    """Other sections check flake's answers. ClickHouse has its own rules for decimals and text."""
    for table in dataset.workload.tables():
        if query.mentions(table) and not peer.has(table):
            progress(f"Loading {table.name} of {dataset.title} into {peer.name}")
            peer.load(table, dataset.csv(table))
    ours, theirs = dataset.flake.fetch(query.sql), peer.fetch(query.sql)
    if found := difference(ours, theirs, query.is_ordered, is_equivalent):
        print(f"{peer.name} answers {query.name} of {dataset.title} differently: {found}")
    return patient_times(runs, query.sql, dataset.flake, peer)


def measure(workload: Workload, scale: float, options: Options, report: Report) -> Times:
    times: Times = {}
    with (
        opened(workload, scale, replace(options, heap=False)) as dataset,
        closing(ClickHouse(label_of(workload, scale))) as peer,
    ):
        for query in dataset.queries([dataset.flake]):
            try:
                with noting_failure(dataset, query, report):
                    times[query.name] = time_beside(peer, dataset, query, options.runs)
            except ClickHouseError as error:
                print(f"{query.name} of {dataset.title} is left out. {peer.name} says: {error}")
    return times


def run(options: Options, report: Report) -> None:
    smallest, largest = options.scales[0], options.scales[-1]
    for title, workloads, scale in [
        ("One-table queries", ONE_TABLE_WORKLOADS, smallest),
        ("tpch", [TPCH], largest),
        ("weblog", [WEBLOG], smallest),
    ]:
        times: Times = {}
        for workload in workloads:
            times |= measure(workload, scale, options, report)
        if times:
            heading = f"{title} SF{scale:g} against ClickHouse {ClickHouse.version()}"
            print_times(heading, ["flake", ClickHouse.name], times)
