"""The size on disk of a workload's tables."""

from bench.dataset import Dataset
from bench.options import Options
from bench.report import Report, as_mib, as_ratio, print_table


def run(datasets: list[Dataset], options: Options, report: Report) -> None:
    rows = []
    for dataset in datasets:
        tables = dataset.workload.tables()
        dataset.need(dataset.engines, tables)
        sizes = [engine.size(tables) for engine in dataset.engines]
        parquet = sum(dataset.duck.parquet_size(table) for table in tables)
        ratio = sizes[0] / parquet
        rows.append([dataset.title, *map(as_mib, [*sizes, parquet]), as_ratio(ratio)])
        if dataset.workload.has_size_bar:
            report.ratio_bar(f"{dataset.title} size against zstd Parquet", ratio, 0.9)

    names = [engine.name for engine in datasets[0].engines]
    print_table("Size in MiB", ["tables", *names, "zstd Parquet", "flake / Parquet"], rows)
