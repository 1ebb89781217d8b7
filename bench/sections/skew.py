"""flake.skew_handling = auto against off, which leaves only file stealing."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, median

from bench.answers import difference, is_identical
from bench.engine import Rows, seconds_of, time_query
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_ms, as_ratio, print_table, progress
from bench.sections import skew_copy
from bench.sections.hot import explain
from bench.sections.whole import check, noting_failure, opened
from bench.twice import Twice
from bench.workload import Query
from bench.workloads import TPCH, skew

OFF = "flake.skew_handling = off"
AUTO = "flake.skew_handling = auto"

TWO_CORE_CASES = ["filter", "hot_key", "one_row", "small_table", "insert", "window"]
LEAST_SPEED_UP = 1.7
LEAST_SPEED_UP_BY_PROCESSES = {8: 6, 32: 27}

MOST_SLEEPING_RUNS = 3

INSERTED = "SELECT count(*), sum(hashtext(code || note) + price * visit + amount) FROM mailings"


def with_processes(count: int) -> str:
    return f"max_parallel_workers_per_gather = {count - 1}; SET max_parallel_workers = {count - 1}"


@dataclass
class Cases:
    """Runs them all in one connection, and gathers their lines of the table."""

    database: Postgres
    queries: dict[str, Query]
    options: Options
    report: Report
    rows: list[list[str]] = field(default_factory=list)

    def run(self, query: Query, settings: str) -> tuple[float, Rows]:
        self.database.fetch(f"RESET ALL; TRUNCATE mailings; SET {settings}")
        answer: Rows = []
        seconds = seconds_of(lambda: answer.extend(self.database.fetch(query.sql)))
        return seconds, answer or self.database.fetch(INSERTED)

    def times(self, name: str, runs: int, *contenders: str) -> list[float]:
        """They take turns, and every answer must equal the first."""
        progress(f"Running the skewed case {name}")
        query = self.queries[name]
        rounds = [[self.run(query, settings) for settings in contenders] for _ in range(runs)]
        for outcomes in rounds:
            for settings, (_, answer) in zip(contenders, outcomes, strict=True):
                found = difference(answer, rounds[0][0][1], True, is_identical)
                self.report.note_difference(f"{name} with {settings}", contenders[0], found)
        if self.options.explain:
            explain(self.database, query, "skew")
        return [median(seconds for seconds, _ in column) for column in zip(*rounds, strict=True)]

    def ceiling(self, name: str) -> str:
        """How much more of this work the machine does with two connections than with one."""
        sql = self.queries[name].sql
        with closing(Twice(self.database)) as twice:
            twice.run(sql)
            ratios = [
                2 * time_query(twice.first, sql) / time_query(twice, sql)
                for _ in range(self.options.runs)
            ]
        return as_ratio(median(ratios))

    def add(self, title: str, off: float, auto: float, least: float | None, most: str = "") -> None:
        self.rows.append([title, as_ms(off), as_ms(auto), as_ratio(off / auto), most])
        if least:
            self.report.rate_bar(f"skew, speed-up of {title}", off / auto, least)


def measure_cases(cases: Cases) -> None:
    runs = cases.options.runs
    for name in TWO_CORE_CASES:
        off, auto = cases.times(name, runs, OFF, AUTO)
        # A serial insert is other work: PostgreSQL does it row by row.
        cases.add(name, off, auto, LEAST_SPEED_UP, "" if name == "insert" else cases.ceiling(name))

    models = [f"{AUTO}; SET flake.skew_model = {name}" for name in ["idle_time", "row_percentage"]]
    off, idle, rows = cases.times("unequal_cost", runs, OFF, *models)
    cases.add("unequal_cost, idle_time", off, idle, LEAST_SPEED_UP, cases.ceiling("unequal_cost"))
    cases.add("unequal_cost, row_percentage", off, rows, None)

    # One process does all of this under "off", however many there are, so that runs only once.
    bars = LEAST_SPEED_UP_BY_PROCESSES
    teams = [f"{AUTO}; SET {with_processes(count)}" for count in bars]
    off, *_ = cases.times("sleep", 1, f"{OFF}; SET {with_processes(max(bars))}", teams[-1])
    others = cases.times("sleep", min(runs, MOST_SLEEPING_RUNS), *teams)
    for (count, least), auto in zip(bars.items(), others, strict=True):
        cases.add(f"sleep, {count} processes", off, auto, least)


def run_cases(scale: float, options: Options, report: Report) -> None:
    progress("Loading the skewed tables")
    database = Postgres("flake", "skew", options.settings, fresh=True)
    with closing(database):
        # Loaded by one process, the blocks start where the tables expect them.
        database.fetch(f"SET {OFF}; {skew.setup(scale)}")
        database.fetch("CHECKPOINT")
        cases = Cases(database, skew.cases(scale), options, report)
        measure_cases(cases)
    header = ["case", "off ms", "auto ms", "speed-up", "two connections"]
    print_table(f"Skew at SF{scale:g}", header, cases.rows)


def alternating_times(database: Postgres, sql: str, runs: int) -> list[float]:
    """Of "off" and "auto" in one backend. Each goes first equally often."""
    times: dict[str, list[float]] = {OFF: [], AUTO: []}
    for settings in [OFF, AUTO, AUTO, OFF] * runs:
        database.fetch(f"SET {settings}")
        times[settings].append(seconds_of(lambda: database.run(sql)))
    return list(map(median, times.values()))


def run_tpch(scale: float, options: Options, report: Report) -> None:
    times = {}
    with opened(TPCH, scale, replace(options, heap=False)) as dataset:
        skew_copy.run(dataset, report)
        for query in dataset.queries([dataset.flake]):
            with noting_failure(dataset, query, report):
                answers = []
                for settings in [AUTO, OFF]:
                    dataset.flake.fetch(f"SET {settings}")
                    answers.append(dataset.flake.fetch(query.sql))
                check(dataset, query, answers[0], answers[1], OFF, report)
                times[query.name] = alternating_times(dataset.flake, query.sql, options.runs)
    if not times:
        return

    count = len(times)
    means = times["geometric mean"] = list(map(geometric_mean, zip(*times.values(), strict=True)))
    rows = [[name, *map(as_ms, row), f"{row[1] / row[0]:.3f}x"] for name, row in times.items()]
    print_table(f"{dataset.title}, without skew", ["query", "off ms", "auto ms", "ratio"], rows)
    ratio = means[1] / means[0]
    measure = f"{dataset.title} time of auto against off, mean of {count}"
    report.bar(measure, f"{ratio:.3f}x", "at most 1.02x", ratio <= 1.02)


def run(options: Options, report: Report) -> None:
    run_cases(options.scales[0], options, report)
    run_tpch(options.scales[0], options, report)
