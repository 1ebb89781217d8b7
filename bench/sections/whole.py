"""Whole queries, with joins, subqueries and windows: their times, and their answers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from statistics import geometric_mean, median

import psycopg

from bench.answers import difference, is_equivalent, is_identical
from bench.dataset import Dataset
from bench.engine import Rows, Runner, seconds_of, time_query
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_ms, as_ratio, print_table
from bench.sections.hot import explain
from bench.workload import Query, Workload
from bench.workloads import TPCDS, TPCH, VAULT, WEBLOG

# A query's rounds end early once they have taken this long.
PATIENCE_SECONDS = 4
# Heap is stopped when it has taken this many times flake's time, and at least the second figure.
HEAP_PATIENCE = 3
HEAP_LEAST_SECONDS = 1


@dataclass
class Result:
    flake: float
    duck: float
    is_in_engine: bool
    heap: float | None = None
    heap_finished: bool = True

    @property
    def ratio(self) -> float:
        return self.flake / self.duck


@contextmanager
def opened(workload: Workload, scale: float, options: Options) -> Iterator[Dataset]:
    timeout = f"statement_timeout={round(options.timeout * 1000)}"
    options = replace(options, settings=[timeout, *options.settings])
    with closing(Dataset(workload, scale, options, fresh=False)) as dataset:
        yield dataset


@contextmanager
def noting_failure(dataset: Dataset, query: Query, report: Report) -> Iterator[None]:
    """So that one query that fails or times out does not cost the others' figures."""
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        report.failures.append(f"{query.name} of {dataset.title}: {error.diag.message_primary}")


def patient_times(runs: int, sql: str, *engines: Runner) -> list[float]:
    """Takes turns, so that a noisy moment hits every engine."""
    rounds: list[list[float]] = []
    while len(rounds) < runs and sum(map(sum, rounds)) < PATIENCE_SECONDS:
        rounds.append([time_query(engine, sql) for engine in engines])
    return [median(times) for times in zip(*rounds, strict=True)]


def check(
    dataset: Dataset, query: Query, ours: Rows, theirs: Rows, peer: str, report: Report
) -> None:
    agree = is_equivalent if peer == "DuckDB" else is_identical
    found = difference(ours, theirs, query.is_ordered, agree)
    if found and dataset.workload.has_ties:
        found = difference(ours, theirs, False, agree)
    report.note_difference(f"{query.name} of {dataset.title}", peer, found)


def is_in_engine(required: Postgres, query: Query) -> bool:
    try:
        required.fetch(f"EXPLAIN {query.sql}")
    except psycopg.errors.FeatureNotSupported:
        return False
    return True


def add_heap(
    dataset: Dataset, heap: Postgres, query: Query, answer: Rows, result: Result, report: Report
) -> None:
    limit = max(HEAP_PATIENCE * result.flake, HEAP_LEAST_SECONDS)
    # A timeout that fires as a query ends cancels the next statement instead.
    with suppress(psycopg.errors.QueryCanceled):
        heap.fetch("SELECT 1")
    heap.fetch(f"SET statement_timeout = {round(limit * 1000)}")
    result.heap, result.heap_finished = limit, False
    with suppress(psycopg.errors.QueryCanceled):
        theirs: Rows = []
        result.heap = seconds_of(lambda: theirs.extend(heap.fetch(query.sql)))
        result.heap_finished = True
        check(dataset, query, answer, theirs, "heap", report)
        if result.heap < limit / 2:
            result.heap = min(result.heap, time_query(heap, query.sql))


def measure(dataset: Dataset, options: Options, report: Report) -> dict[str, Result]:
    results = {}
    with closing(dataset.flake.variant("flake.engine=require")) as required:
        for query in dataset.queries(dataset.engines):
            with noting_failure(dataset, query, report):
                answer = dataset.flake.fetch(query.sql)
                check(dataset, query, answer, dataset.duck.fetch(query.sql), "DuckDB", report)
                flake, duck = patient_times(options.runs, query.sql, dataset.flake, dataset.duck)
                result = results[query.name] = Result(flake, duck, is_in_engine(required, query))
                if dataset.heap:
                    add_heap(dataset, dataset.heap, query, answer, result, report)
                if options.explain:
                    explain(dataset.flake, query, dataset.title)
    return results


def heap_cells(result: Result) -> list[str]:
    if result.heap is None:
        return []
    over, under = ("", "") if result.heap_finished else ("over ", "under ")
    return [over + as_ms(result.heap), under + as_ratio(result.flake / result.heap)]


def print_results(dataset: Dataset, results: dict[str, Result]) -> None:
    header = ["query", "flake ms", "DuckDB ms", "to DuckDB", "all in the engine"]
    header += ["heap ms", "to heap"] if dataset.heap else []
    rows = [
        [
            name,
            as_ms(r.flake),
            as_ms(r.duck),
            as_ratio(r.ratio),
            "yes" if r.is_in_engine else "no",
            *heap_cells(r),
        ]
        for name, r in results.items()
    ]
    flake = geometric_mean(result.flake for result in results.values())
    duck = geometric_mean(result.duck for result in results.values())
    means = ["geometric mean", as_ms(flake), as_ms(duck), as_ratio(flake / duck)]
    padded = [row + [""] * (len(header) - len(row)) for row in [*rows, means]]
    print_table(dataset.title, header, padded)


def run(
    workload: Workload, scale: float, limit: float, options: Options, report: Report
) -> dict[str, Result]:
    with opened(workload, scale, options) as dataset:
        results = measure(dataset, options, report)
    if results:
        print_results(dataset, results)
        mean = geometric_mean(result.ratio for result in results.values())
        report.ratio_bar(f"{dataset.title} against DuckDB, mean of {len(results)}", mean, limit)
    return results


def judge_worst(title: str, results: dict[str, Result], limit: float, report: Report) -> None:
    worst = max(results, key=lambda name: results[name].ratio)
    report.ratio_bar(f"{title} against DuckDB, worst ({worst})", results[worst].ratio, limit)


def run_tpch(options: Options, report: Report) -> None:
    for scale in options.scales:
        mean_limit, worst_limit = (0.8, 1.5) if scale >= 10 else (1.25, 3)
        if results := run(TPCH, scale, mean_limit, replace(options, heap=False), report):
            title = f"tpch SF{scale:g}"
            judge_worst(title, results, worst_limit, report)
            outside = [name for name, result in results.items() if not result.is_in_engine]
            report.count_bar(f"{title} under flake.engine = require", len(results), outside)


def run_tpcds(options: Options, report: Report) -> None:
    results = run(TPCDS, options.scales[0], 1.25, options, report)
    if results and options.heap:
        slower = [name for name, r in results.items() if r.heap is not None and r.flake > r.heap]
        report.count_bar(f"tpcds SF{options.scales[0]:g} no slower than heap", len(results), slower)


def run_weblog(options: Options, report: Report) -> None:
    if results := run(WEBLOG, options.scales[0], 0.8, replace(options, heap=False), report):
        judge_worst(f"weblog SF{options.scales[0]:g}", results, 1.5, report)


def run_vault(options: Options, report: Report) -> None:
    run(VAULT, options.scales[0], 1.25, replace(options, heap=False), report)
