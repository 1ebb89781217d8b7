"""flake's peak memory in queries and in COPY."""

import random
from collections.abc import Iterable, Iterator
from functools import partial

from bench.dataset import Dataset
from bench.options import Options
from bench.postgres import Postgres, read_blocks
from bench.report import Report, as_mib, print_table, progress
from bench.sampler import peak_bytes
from bench.workloads.tpch import LINEITEM, TPCH_SCANS

COPY_LIMIT_BYTES = 256_000_000
PARTITIONS = 200
WIDE_COLUMNS = 1000
# More than a micro-partition holds, so that no writer gets by with buffering it all.
WIDE_ROWS = 150_000
WIDE_BLOCK_ROWS = 500
WIDE_TYPES = ["integer", "text", "numeric(12, 2)", "bigint"]


def copy_peak(options: Options, definition: str, csv_blocks: Iterable[bytes]) -> int:
    """Loads table "target" in a database of its own."""
    database = Postgres("flake", "memory", options.settings, fresh=True)
    database.fetch(definition)
    peak = peak_bytes(database, lambda: database.copy("target", csv_blocks))
    database.drop()
    return peak


def wide_definition() -> str:
    columns = (f"c{n} {WIDE_TYPES[n % len(WIDE_TYPES)]}" for n in range(WIDE_COLUMNS))
    return f"CREATE TABLE target ({', '.join(columns)})"


def wide_blocks(rows: int) -> Iterator[bytes]:
    generator = random.Random(1)
    numbers = [str(number) for number in range(100_000)]
    values = generator.choices(numbers, k=len(numbers))
    yield b"header\n"
    for _ in range(0, rows, WIDE_BLOCK_ROWS):
        starts = generator.sample(range(len(values) - WIDE_COLUMNS), WIDE_BLOCK_ROWS)
        yield "".join(",".join(values[s : s + WIDE_COLUMNS]) + "\n" for s in starts).encode()


def partitioned_definition(columns: str) -> str:
    """Consecutive rows go to different partitions, so all of them are written at once."""
    return f"CREATE TABLE target ({columns}) PARTITION BY HASH (l_partkey);" + "".join(
        f"CREATE TABLE target_{n} PARTITION OF target "
        f"FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {n});"
        for n in range(PARTITIONS)
    )


def copy_peaks(tpch: Dataset, options: Options) -> dict[str, int]:
    csv = tpch.csv(LINEITEM)
    loads = {
        "COPY of lineitem": (f"CREATE TABLE target ({LINEITEM.columns})", read_blocks(csv)),
        f"COPY into {PARTITIONS} partitions": (
            partitioned_definition(LINEITEM.columns),
            read_blocks(csv),
        ),
    }
    if tpch.scale == options.scales[0]:
        rows = round(WIDE_ROWS * min(tpch.scale, 1))
        loads[f"COPY into {WIDE_COLUMNS:,} columns"] = (wide_definition(), wide_blocks(rows))

    peaks = {}
    for name, (definition, blocks) in loads.items():
        progress(f"Measuring {name}")
        peaks[name] = copy_peak(options, definition, blocks)
    return peaks


def run(datasets: list[Dataset], options: Options, report: Report) -> None:
    tpch = next(dataset for dataset in datasets if dataset.workload is TPCH_SCANS)
    peaks = copy_peaks(tpch, options)
    for name, peak in peaks.items():
        measure = f"SF{tpch.scale:g} memory of {name}"
        report.bar(measure, f"{peak / 1e6:.0f} MB", "under 256 MB", peak < COPY_LIMIT_BYTES)

    for dataset in datasets:
        for query in dataset.queries([dataset.flake]):
            peaks[query.name] = peak_bytes(dataset.flake, partial(dataset.flake.fetch, query.sql))

    for name, peak in peaks.items():
        report.memory[name][tpch.scale] = peak
    rows = [[name, as_mib(peak)] for name, peak in peaks.items()]
    print_table(f"flake's peak memory at SF{tpch.scale:g}", ["statement", "MiB"], rows)
