"""What preloading costs a short statement, from three servers that take turns.

A machine's speed drifts by more than the bars allow, so each turn lasts only milliseconds. A server
also keeps the luck of its memory's layout, so they are restarted often and swap their roles.
"""

import os
import random
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice, permutations
from pathlib import Path
from statistics import fmean, median, stdev

import psycopg
from psycopg import pq

from bench import cluster
from bench.options import Options
from bench.report import Report, print_table, progress

HISTORY_RATIO = 1.02
HEAP_RATIO = 1.01
TURN_SECONDS = 0.01
PATIENCE_SECONDS = 60
PLAIN_ROWS = 1_000
WIDE_ROWS = 1_000_000  # At scale factor 1 and above, as are the counts of sittings and rounds.

PRELOADED, PLAIN, CONTROL = ROLES = range(3)
ORDERS = list(permutations(ROLES))


@dataclass(frozen=True)
class Load:
    name: str
    statements: list[str]  # Of one transaction. $1 is a random number.
    rounds: int  # In each sitting.
    largest: int = PLAIN_ROWS
    is_prepared: bool = True
    warm_up_rounds: int = 3


@dataclass(frozen=True)
class Series:
    loads: list[Load]
    sittings: int
    is_recorded: bool


LOOKUP = "SELECT amount FROM plain WHERE id = $1;"
UPDATE = "UPDATE plain SET amount = amount + 1 WHERE id = $1;"
SCAN = "SELECT sum(amount) FROM wide WHERE id % 2 = 0"
INSERT = "INSERT INTO narrow VALUES ($1::int, $1::int % 100)"

SERIES = [
    # The first warm-up lasts until the history's supervisor has started and flushed once.
    Series(
        [
            Load("scan of a million rows", [SCAN], 36, warm_up_rounds=40),
            Load("single-row INSERT", [INSERT], 66, 10**9, warm_up_rounds=6),
        ],
        sittings=12,
        is_recorded=True,
    ),
    Series(
        [
            Load("heap lookup, prepared", [LOOKUP], 18),
            Load("heap lookup, planned each time", [LOOKUP], 18, is_prepared=False),
            Load("heap UPDATE in a transaction block", ["BEGIN;", UPDATE, "END"], 18),
        ],
        sittings=24,
        is_recorded=False,
    ),
]


@dataclass(frozen=True)
class Server:
    """It has the benchmark's settings and the directory of its socket."""

    directory: Path
    port: int

    def fetch(self, sql: str) -> list[tuple[object, ...]]:
        with psycopg.connect(port=self.port, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def running(self, *settings: str) -> Iterator[None]:
        flags = " ".join(f"-c {setting}" for setting in (f"port={self.port}", *settings))
        cluster.pg_ctl("start", f"--pgdata={self.directory}", f"--options={flags}")
        try:
            yield
        finally:
            cluster.pg_ctl("stop", f"--pgdata={self.directory}")


class Client:
    """Calls libpq itself, which takes no longer than pgbench does."""

    def __init__(self, server: Server, load: Load, core: int) -> None:
        self.load = load
        self.transactions = 0
        self.connection = pq.PGconn.connect(f"port={server.port}".encode())
        self.names = [str(number).encode() for number in range(len(load.statements))]
        for name, sql in zip(self.names, load.statements if load.is_prepared else [], strict=False):
            self.check(self.connection.prepare(name, sql.encode()))
        os.sched_setaffinity(self.connection.backend_pid, {core})

    def close(self) -> None:
        self.connection.finish()

    def check(self, result: pq.abc.PGresult) -> None:
        if result.status > pq.ExecStatus.TUPLES_OK:
            raise SystemExit(f"error: {self.load.name}: {result.error_message.decode()}")

    def take_turn(self, numbers: list[str]) -> float:
        """Returns the seconds of a transaction."""
        steps = [
            (name, [number.encode()] if "$1" in sql else [])
            if self.load.is_prepared
            else (sql.replace("$1", number).encode(),)
            for number in numbers
            for name, sql in zip(self.names, self.load.statements, strict=True)
        ]
        send: Callable[..., pq.abc.PGresult] = self.connection.exec_
        if self.load.is_prepared:
            send = self.connection.exec_prepared
        start = time.perf_counter()
        results = [send(*step) for step in steps]
        seconds = time.perf_counter() - start
        for result in results:
            self.check(result)
        self.transactions += len(numbers)
        return seconds / len(numbers)


@dataclass(frozen=True)
class Sitting:
    """The last three are shares of the plain server's time."""

    seconds: float
    added: float
    background: float
    control: float


def scaled(count: int, options: Options, least: int) -> int:
    return max(round(count * min(options.scales[0], 1)), least)


@contextmanager
def three_servers(options: Options) -> Iterator[list[Server]]:
    home = cluster.data_directory().parent / "preloading"
    servers = [Server(home / str(role), int(os.environ["PGPORT"]) + 1 + role) for role in ROLES]
    first = servers[0]
    shutil.rmtree(home, ignore_errors=True)
    try:
        flags = ["--no-sync", "--auth=trust", "--username=postgres", "--locale=C.UTF-8"]
        cluster.run_as_owner("initdb", *flags, str(first.directory))
        with (first.directory / "postgresql.conf").open("a") as file:
            file.write((cluster.data_directory() / "private.conf").read_text())
            file.write("\n".join(["synchronous_commit = off", *options.settings, ""]))
        with first.running():
            first.fetch(
                f"""CREATE EXTENSION flake;
                CREATE TABLE narrow (id integer, amount integer) USING flake;
                CREATE TABLE wide USING flake AS SELECT id, id % 100 AS amount
                FROM generate_series(1, {scaled(WIDE_ROWS, options, 1)}) id;
                CREATE TABLE plain (id integer PRIMARY KEY, amount integer) USING heap;
                INSERT INTO plain SELECT generate_series(1, {PLAIN_ROWS}), 0;
                ANALYZE plain"""
            )
        for server in servers[1:]:
            cluster.run_as_owner("cp", "-a", str(first.directory), str(server.directory))
        yield servers
    finally:
        shutil.rmtree(home, ignore_errors=True)


@contextmanager
def on_core(core: int) -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def service_pids(server: Server) -> list[object]:
    kinds = "('flake launcher', 'flake supervisor')"
    rows = server.fetch(f"SELECT pid FROM pg_stat_activity WHERE backend_type IN {kinds}")
    return [pid for (pid,) in rows]


def processor_seconds(pids: list[object]) -> dict[object, float]:
    """Leaves out a supervisor that has found nothing to do and gone."""
    seconds = {}
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            seconds[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def play(clients: list[Client], rounds: int, transactions: int) -> list[dict[int, float]]:
    """Each round has one turn for each role."""
    times = []
    for order in islice(cycle(ORDERS), rounds):
        numbers = [str(random.randint(1, clients[0].load.largest)) for _ in range(transactions)]
        times.append({role: clients[role].take_turn(numbers) for role in order})
    return times


def measure(load: Load, servers: list[Server], options: Options) -> tuple[Sitting, int]:
    """Also returns how many transactions the preloaded server has run."""
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(Client(one, load, cores[-1]))) for one in servers]
        stack.enter_context(on_core(cores[0]))
        fastest = min(times[PLAIN] for times in play(clients, 3, 5))
        transactions = max(round(TURN_SECONDS / fastest), 1)
        play(clients, scaled(load.warm_up_rounds, options, 1), transactions)
        pids = service_pids(servers[PRELOADED])
        before = processor_seconds(pids)
        rounds = play(clients, scaled(load.rounds, options, len(ORDERS)), transactions)
        background = sum(now - before[pid] for pid, now in processor_seconds(pids).items())
    seconds = median(times[PLAIN] for times in rounds)
    sitting = Sitting(
        seconds=seconds,
        added=median(2 * times[PRELOADED] / (times[PLAIN] + times[CONTROL]) for times in rounds)
        - 1,
        background=background / (seconds * transactions * len(rounds)),
        control=median(times[CONTROL] / times[PLAIN] for times in rounds) - 1,
    )
    return sitting, clients[PRELOADED].transactions


def check_history(server: Server, expected: int, report: Report) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    query = "SELECT flushed FROM flake.history_stats WHERE waiting = 0"
    while not (rows := server.fetch(query)) and time.monotonic() < deadline:
        time.sleep(0.05)
    if rows != [(expected,)]:
        report.failures.append(f"the history has flushed {rows} of {expected} statements")


def sit(series: Series, servers: list[Server], options: Options, report: Report) -> list[Sitting]:
    """The servers are in the order of the roles."""
    with ExitStack() as stack:
        for role, server in enumerate(servers):
            libraries = "flake" if role == PRELOADED else ""
            stack.enter_context(server.running(f"shared_preload_libraries={libraries}"))
            server.fetch("TRUNCATE narrow" if series.is_recorded else "VACUUM plain")
        results = [measure(load, servers, options) for load in series.loads]
        recorded = 1 + sum(count for _, count in results) if series.is_recorded else 0
        check_history(servers[PRELOADED], recorded, report)
    return [sitting for sitting, _ in results]


def with_error(shares: list[float]) -> str:
    return f"{fmean(shares):+.2%} ± {stdev(shares) / len(shares) ** 0.5:.2%}"


def report_load(name: str, sittings: list[Sitting], bar: float, report: Report) -> list[str]:
    totals = [sitting.added + sitting.background for sitting in sittings]
    met = 1 + fmean(totals) <= bar
    report.bar(f"{name}, preloaded against not", with_error(totals), f"at most {bar - 1:+.0%}", met)
    return [
        name,
        f"{median(sitting.seconds for sitting in sittings) * 1e6:.1f}",
        with_error([sitting.added for sitting in sittings]),
        f"{fmean(sitting.background for sitting in sittings):+.2%}",
        with_error([sitting.control for sitting in sittings]),
    ]


def run(options: Options, report: Report) -> None:
    rows = []
    with three_servers(options) as servers:
        for series in SERIES:
            progress(f"Running with and without preloading: {series.loads[0].name} and others")
            sittings = [
                sit(series, [servers[index] for index in order], options, report)
                for order in islice(cycle(ORDERS), scaled(series.sittings, options, 2))
            ]
            bar = HISTORY_RATIO if series.is_recorded else HEAP_RATIO
            for load, its_own in zip(series.loads, zip(*sittings, strict=True), strict=True):
                rows.append(report_load(load.name, list(its_own), bar, report))
    header = ["transaction", "plain, µs", "preloaded", "its background work", "control"]
    print_table("What preloading adds, with standard errors", header, rows)
