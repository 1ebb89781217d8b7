"""What the sections need of an engine."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from bench.workload import Table

Rows = list[tuple[object, ...]]


class Runner(Protocol):
    def run(self, sql: str) -> object:
        """Returns once the client holds every row, in the driver's own format.

        This is what is timed. Making Python objects is not, since it would add microseconds a
        row to DuckDB's times that say nothing about its engine.
        """


class Engine(Runner, Protocol):
    """One database of one engine."""

    name: str

    def has(self, table: Table) -> bool: ...

    def load(self, table: Table, csv: Path) -> float:
        """Replaces the table, and returns the seconds until its rows were durable."""

    def fetch(self, sql: str) -> Rows: ...

    def size(self, tables: list[Table]) -> int:
        """The bytes that the database's tables occupy."""

    def go_cold(self) -> None:
        """Forgets all cached data, the kernel's too, and connects again."""

    def close(self) -> None: ...


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def seconds_of(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def time_query(engine: Runner, sql: str) -> float:
    return seconds_of(lambda: engine.run(sql))


def evict_from_page_cache(files: Iterable[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())  # Dirty pages would stay.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
