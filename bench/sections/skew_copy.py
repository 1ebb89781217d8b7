"""A parallel COPY of lineitem against a serial one, and against DuckDB's."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import cluster
from bench.answers import difference, is_equivalent
from bench.dataset import Dataset
from bench.duck import Duck
from bench.engine import Rows
from bench.report import Report, as_ratio, print_table, progress
from bench.workloads.tpch import LINEITEM

DIGEST = """
SELECT l_returnflag, l_linestatus, l_shipinstruct, l_shipmode, count(*),
       sum(l_orderkey % 1009 * l_linenumber + l_partkey + l_suppkey),
       sum(l_quantity * l_extendedprice + l_discount + l_tax),
       sum((l_shipdate - date '1990-01-01') * (l_receiptdate - l_commitdate)),
       sum(length(l_comment))
FROM lineitem GROUP BY 1, 2, 3, 4
"""


@contextmanager
def within_reach(csv: Path) -> Iterator[Path]:
    """The server's user may be unable to enter the checkout. The copy is in the page cache."""
    path = cluster.data_directory().parent / csv.name
    try:
        shutil.copy(csv, path)
        with path.open("rb") as file:
            os.fsync(file.fileno())
        yield path
    finally:
        path.unlink(missing_ok=True)


def load_into_duck(csv: Path) -> tuple[float, Rows]:
    """In a new database, since loading again would enlarge the one whose size is measured."""
    with (
        TemporaryDirectory(dir=csv.parent) as directory,
        closing(Duck(Path(directory), fresh=True)) as duck,
    ):
        return duck.load(LINEITEM, csv), duck.fetch(DIGEST)


def run(dataset: Dataset, report: Report) -> None:
    """Leaves the table loaded."""
    title = f"COPY of lineitem SF{dataset.scale:g}"
    rows = []
    with within_reach(dataset.csv(LINEITEM)) as csv:
        progress(title)
        duck, expected = load_into_duck(csv)
        for source in ["a file", "STDIN"]:
            times = []
            for mode in ["off", "auto"]:
                dataset.flake.fetch(f"SET flake.skew_handling = {mode}")
                times.append(dataset.flake.load(LINEITEM, csv, by_server=source != "STDIN"))
                found = difference(dataset.flake.fetch(DIGEST), expected, False, is_equivalent)
                report.note_difference(f"{title} from {source}, {mode}", "DuckDB", found)
            off, auto = times
            seconds = [f"{figure:.2f}" for figure in [off, auto, duck]]
            rows.append([source, *seconds, as_ratio(off / auto), as_ratio(auto / duck)])
            report.rate_bar(f"{title} from {source}, speed-up", off / auto, 1.6)
            report.ratio_bar(f"{title} from {source} against DuckDB", auto / duck, 1)
    print_table(title, ["from", "off s", "auto s", "DuckDB s", "speed-up", "to DuckDB"], rows)
