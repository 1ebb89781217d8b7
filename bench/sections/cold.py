"""Query times after a restart, with the database's files out of the page cache."""

from bench.dataset import Dataset
from bench.engine import Engine, time_query
from bench.options import Options
from bench.report import Report
from bench.sections.hot import print_times


def cold_seconds(engine: Engine, sql: str) -> float:
    engine.go_cold()
    return time_query(engine, sql)


def run(datasets: list[Dataset], options: Options, report: Report) -> None:
    times: dict[str, list[float]] = {}
    for dataset in datasets:
        engines: list[Engine] = [dataset.flake, dataset.duck]
        for query in dataset.queries(engines):
            times[query.name] = [cold_seconds(engine, query.sql) for engine in engines]
    print_times(f"Cold queries at SF{datasets[0].scale:g}, one run", ["flake", "DuckDB"], times)
