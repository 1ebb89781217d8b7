"""The time to load every table from CSV with one COPY each."""

from collections import deque

from bench.dataset import Dataset
from bench.options import Options
from bench.postgres import read_blocks
from bench.report import Report, as_ratio, print_table
from bench.workload import Table


def load_everywhere(dataset: Dataset, table: Table) -> list[float]:
    # Or the first engine alone would wait for the disk.
    deque(read_blocks(dataset.csv(table)), maxlen=0)
    return [dataset.load(engine, table) for engine in dataset.engines]


def run(datasets: list[Dataset], options: Options, report: Report) -> None:
    rows = []
    for dataset in datasets:
        times = [load_everywhere(dataset, table) for table in dataset.workload.tables()]
        totals = [sum(column) for column in zip(*times, strict=True)]
        ratios = [totals[0] / other for other in totals[1:]]
        rows.append([dataset.title, *(f"{total:.2f}" for total in totals), *map(as_ratio, ratios)])
        report.seconds[f"COPY of {dataset.workload.name}"][dataset.scale] = totals[0]
        if dataset.heap:
            report.ratio_bar(f"{dataset.title} COPY time against heap", ratios[-1], 1.2)

    names = [engine.name for engine in datasets[0].engines]
    header = ["tables", *(f"{name} s" for name in names), *(f"flake / {n}" for n in names[1:])]
    print_table("Load time (heap uses one core, the others all)", header, rows)
