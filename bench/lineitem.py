"""TPC-H's lineitem by itself, on flake and on heap, for the sections that change or index it."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.dataset import csv_file
from bench.options import Options
from bench.postgres import ACCESS_METHODS, Postgres
from bench.report import progress
from bench.workloads.tpch import LINEITEM, TPCH

ORDERS_PER_SCALE = 1_500_000


def order_key(number: str) -> str:
    """The key of the first, second... order, as an expression for SQL and for pgbench."""
    return f"({number} / 8 * 32 + {number} % 8)"


class Lineitem:
    """At the smallest scale factor. It is loaded once, and never changed."""

    def __init__(self, options: Options, methods: list[str] = ACCESS_METHODS) -> None:
        self.scale = options.scales[0]
        self.orders = round(ORDERS_PER_SCALE * self.scale)
        self.title = f"lineitem SF{self.scale:g}"
        self._settings = options.settings
        self.originals = {method: self._load(method, options) for method in methods}

    def _load(self, method: str, options: Options) -> Postgres:
        fresh = options.reload and method == "flake"
        database = Postgres(method, f"lineitem_sf{self.scale:g}", self._settings, fresh)
        if not database.has(LINEITEM):
            csv = csv_file(TPCH, self.scale, LINEITEM)
            progress(f"Loading {self.title} into {method}")
            database.load(LINEITEM, csv)
        database.close()
        return database

    @contextmanager
    def copy(self, method: str) -> Iterator[Postgres]:
        original = self.originals[method]
        database = Postgres(method, "lineitem_copy", self._settings, True, template=original)
        try:
            yield database
        finally:
            database.drop()
