"""TPC-H at the largest scale factor, with little memory or without workers."""

from contextlib import closing
from dataclasses import replace
from statistics import geometric_mean

from bench.engine import Rows
from bench.options import Options
from bench.postgres import Postgres
from bench.report import MIB, Report, as_mib, as_ms, as_ratio, print_table
from bench.sampler import peak_bytes
from bench.sections.whole import check, noting_failure, opened, patient_times
from bench.twice import Twice
from bench.workloads import TPCH

SMALL_MEMORY_MIB = 128


def answer_and_peak(database: Postgres, sql: str) -> tuple[Rows, int]:
    answer: Rows = []
    return answer, peak_bytes(database, lambda: answer.extend(database.fetch(sql)))


def run_spill(options: Options, report: Report) -> None:
    """Sampling takes time, so the run that is sampled is not timed."""
    rows, slowdowns, peaks = [], {}, {}
    with (
        opened(TPCH, options.scales[-1], replace(options, heap=False)) as dataset,
        closing(dataset.flake.variant(f"flake.query_memory={SMALL_MEMORY_MIB}MB")) as small,
    ):
        for query in dataset.queries([dataset.flake]):
            with noting_failure(dataset, query, report):
                answer, peak = answer_and_peak(small, query.sql)
                check(dataset, query, answer, dataset.flake.fetch(query.sql), "itself", report)
                spilling, default = patient_times(options.runs, query.sql, small, dataset.flake)
                slowdowns[query.name], peaks[query.name] = spilling / default, peak
                cells = [as_ms(default), as_ms(spilling), as_ratio(spilling / default)]
                rows.append([query.name, *cells, as_mib(peak)])
    if not rows:
        return

    title = f"{dataset.title} in {SMALL_MEMORY_MIB} MB"
    print_table(
        title, ["query", "default ms", f"{SMALL_MEMORY_MIB} MB ms", "ratio", "peak MiB"], rows
    )
    slowest, largest = max(slowdowns, key=slowdowns.__getitem__), max(peaks, key=peaks.__getitem__)
    report.ratio_bar(f"{title}, worst slowdown ({slowest})", slowdowns[slowest], 3)
    share = peaks[largest] / MIB / SMALL_MEMORY_MIB
    report.ratio_bar(f"{title}, largest peak against that ({largest})", share, 1.5)


def run_parallel(options: Options, report: Report) -> None:
    times = {}
    with (
        opened(TPCH, options.scales[-1], replace(options, heap=False)) as dataset,
        closing(dataset.flake.variant("max_parallel_workers_per_gather=0")) as alone,
        closing(dataset.flake.variant("max_parallel_workers_per_gather=1")) as pair,
        closing(Twice(dataset.flake)) as twice,
    ):
        for query in dataset.queries([dataset.flake]):
            with noting_failure(dataset, query, report):
                check(
                    dataset, query, alone.fetch(query.sql), pair.fetch(query.sql), "itself", report
                )
                times[query.name] = patient_times(options.runs, query.sql, alone, pair, twice)
    if not times:
        return

    count = len(times)
    means = times["geometric mean"] = list(map(geometric_mean, zip(*times.values(), strict=True)))
    rows = [
        [name, as_ms(one), as_ms(two), as_ratio(one / two), as_ratio(2 * one / both)]
        for name, (one, two, both) in times.items()
    ]
    header = ["query", "alone ms", "with one ms", "speed-up", "two connections"]
    print_table(f"{dataset.title} with one worker", header, rows)
    report.rate_bar(
        f"{dataset.title} speed-up by one worker, mean of {count}", means[0] / means[1], 1.7
    )
