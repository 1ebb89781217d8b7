"""Query times with the data in memory, and the comparison of the answers."""

import time
from statistics import geometric_mean, median

from bench.answers import difference, is_equivalent, is_identical
from bench.dataset import Dataset
from bench.engine import Engine, time_query
from bench.options import Options
from bench.report import Report, as_ms, as_ratio, print_table
from bench.workload import Query

# Heap runs a query once more, warm, unless it takes longer than this.
HEAP_PATIENCE_SECONDS = 5


def median_times(runs: int, *contenders: tuple[Engine, str]) -> list[float]:
    """Takes turns, so that a noisy moment hits every contender."""
    rounds = [[time_query(engine, sql) for engine, sql in contenders] for _ in range(runs)]
    return [median(times) for times in zip(*rounds, strict=True)]


def measure(dataset: Dataset, query: Query, runs: int, report: Report) -> list[float]:
    """Returns the times of flake, DuckDB and perhaps heap. The first runs only warm up."""
    what = f"{query.name} of {dataset.title}"
    answer = dataset.flake.fetch(query.sql)
    theirs = dataset.duck.fetch(query.sql)
    report.note_difference(
        what, "DuckDB", difference(answer, theirs, query.is_ordered, is_equivalent)
    )
    times = median_times(runs, (dataset.flake, query.sql), (dataset.duck, query.sql))

    if dataset.heap:
        started = time.perf_counter()
        theirs = dataset.heap.fetch(query.sql)
        seconds = time.perf_counter() - started
        report.note_difference(
            what, "heap", difference(answer, theirs, query.is_ordered, is_identical)
        )
        if seconds < HEAP_PATIENCE_SECONDS:
            seconds = min(seconds, time_query(dataset.heap, query.sql))
        times.append(seconds)
    return times


def explain(database: Engine, query: Query, title: str) -> None:
    print(f"\n{query.name} of {title}")
    for (line,) in database.fetch(f"EXPLAIN ANALYZE {query.sql}"):
        print(f"  {line}")


def print_times(title: str, engines: list[str], times: dict[str, list[float]]) -> None:
    """Shows each query's times, then the first engine's as a ratio to each other's."""
    means = [geometric_mean(column) for column in zip(*times.values(), strict=True)]
    header = ["query", *(f"{name} ms" for name in engines)]
    header += [f"{engines[0]} / {name}" for name in engines[1:]]
    rows = [
        [name, *map(as_ms, row), *(as_ratio(row[0] / other) for other in row[1:])]
        for name, row in [*times.items(), ("geometric mean", means)]
    ]
    print_table(title, header, rows)


def run(datasets: list[Dataset], options: Options, report: Report) -> None:
    scale = datasets[0].scale
    times: dict[str, list[float]] = {}
    for dataset in datasets:
        for query in dataset.queries(dataset.engines):
            times[query.name] = measure(dataset, query, options.runs, report)
            report.seconds[query.name][scale] = times[query.name][0]
            if options.explain:
                explain(dataset.flake, query, dataset.title)

    engines = [engine.name for engine in datasets[0].engines]
    print_times(f"Hot queries at SF{scale:g}, median of {options.runs}", engines, times)
    ratios = {name: flake / duck for name, (flake, duck, *_) in times.items()}
    worst = max(ratios, key=ratios.__getitem__)
    prefix = f"SF{scale:g} hot time against DuckDB"
    report.ratio_bar(f"{prefix}, mean of {len(ratios)}", geometric_mean(ratios.values()), 0.6)
    report.ratio_bar(f"{prefix}, worst ({worst})", ratios[worst], 2)
