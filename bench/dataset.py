"""A workload at one scale factor: its generated files, and a database of each engine."""

from collections.abc import Iterator
from pathlib import Path

from bench.duck import Duck
from bench.engine import Engine
from bench.options import Options
from bench.postgres import Postgres
from bench.report import progress
from bench.workload import BUILD, Query, Table, Workload

OPENED: set[str] = set()


def label_of(workload: Workload, scale: float) -> str:
    return f"{workload.name}_sf{scale:g}"


def directory_of(workload: Workload, scale: float) -> Path:
    directory = BUILD / "bench" / label_of(workload, scale)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def csv_file(workload: Workload, scale: float, table: Table) -> Path:
    path = directory_of(workload, scale) / f"{table.name}.csv"
    if not path.exists():
        progress(f"Generating {table.name} of {workload.name} SF{scale:g}")
        unfinished = path.with_suffix(".unfinished")
        workload.generate(table, scale, unfinished)
        unfinished.rename(path)
    return path


def is_stale(label: str, options: Options) -> bool:
    """With --reload, only the first time: several sections use one database."""
    is_first = label not in OPENED
    OPENED.add(label)
    return options.reload and is_first


class Dataset:
    """Generates and loads a table only when something needs it."""

    def __init__(self, workload: Workload, scale: float, options: Options, fresh: bool) -> None:
        self.workload = workload
        self.scale = scale
        self.title = f"{workload.name} SF{scale:g}"
        self._queries = [query for query in workload.queries() if options.selects(query.name)]

        label = label_of(workload, scale)
        self.flake = Postgres("flake", label, options.settings, is_stale(label, options) or fresh)
        self.duck = Duck(directory_of(workload, scale), fresh)
        self.heap = Postgres("heap", label, options.settings, fresh) if options.heap else None
        self.engines: list[Engine] = [self.flake, self.duck, *filter(None, [self.heap])]

    def csv(self, table: Table) -> Path:
        return csv_file(self.workload, self.scale, table)

    def load(self, engine: Engine, table: Table) -> float:
        csv = self.csv(table)
        progress(f"Loading {table.name} of {self.title} into {engine.name}")
        return engine.load(table, csv)

    def need(self, engines: list[Engine], tables: list[Table]) -> None:
        for table in tables:
            for engine in engines:
                if not engine.has(table):
                    self.load(engine, table)

    def queries(self, engines: list[Engine]) -> Iterator[Query]:
        """The chosen queries, once these engines have their tables."""
        tables = self.workload.tables()
        self.need(engines, [t for t in tables if any(q.mentions(t) for q in self._queries)])
        for query in self._queries:
            progress(f"Running {query.name} of {self.title}")
            yield query

    def close(self) -> None:
        for engine in self.engines:
            engine.close()
