"""What anchors cost, how soon a lost statement is retried, and their rate."""

import os
import signal
import time
from collections.abc import Callable
from statistics import median, quantiles

import psycopg

from bench import cluster
from bench.engine import seconds_of
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_ms, as_rate, as_ratio, print_table, progress

GUARD_RATIO = 1.02
RETRY_SECONDS = 2
PATIENCE_SECONDS = 120

# At scale factor 1 and above.
GUARD_ROUNDS = 200  # For each of --runs.
GUARD_ROWS = 50
DETACHED = 1_000


def scaled(count: int, options: Options) -> int:
    return max(round(count * min(options.scales[0], 1)), 2)


def await_number(database: Postgres, sql: str) -> int:
    """Polls until the query returns a row, also through a restart of the server."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            if rows := database.fetch(sql):
                return int(str(rows[0][0]))
        except psycopg.OperationalError:
            database.close()
        time.sleep(0.01)
    raise SystemExit(f"error: no row within {PATIENCE_SECONDS} s: {sql}")


def measure_guard(database: Postgres, options: Options, report: Report) -> list[str]:
    """One connection runs both, a few milliseconds apart, so that both meet the same noise."""
    database.fetch(
        """CREATE PROCEDURE insert_rows(guard text, count int) LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM set_config('flake.anchor_guard', guard, false);
            FOR n IN 1 .. count LOOP
                INSERT INTO narrow VALUES (n, n % 100);
                COMMIT;
            END LOOP;
        END $$"""
    )

    def run_with(guard: str) -> float:
        call = f"CALL insert_rows('{guard}', {GUARD_ROWS})"
        return seconds_of(lambda: database.fetch(call)) / GUARD_ROWS

    rounds = []
    run_with("enforce")
    for number in range(max(scaled(GUARD_ROUNDS * options.runs, options), 50)):
        outer, inner = ("enforce", "off") if number % 2 else ("off", "enforce")
        first, second, third, fourth = map(run_with, (outer, inner, inner, outer))
        times = {outer: (first + fourth) / 2, inner: (second + third) / 2}
        rounds.append((times["enforce"], times["off"]))
    database.fetch("RESET flake.anchor_guard")
    ratio = median(on / off for on, off in rounds)
    report.bar(
        "single-row INSERT, guard on against off",
        f"{ratio - 1:+.1%}",
        f"at most {GUARD_RATIO - 1:+.0%}",
        ratio <= GUARD_RATIO,
    )
    return cost_row("the guard: single-row INSERT", rounds)


def cost_row(name: str, rounds: list[tuple[float, float]]) -> list[str]:
    ratios = [on / off for on, off in rounds]
    low, _, high = quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    times = [f"{median(seconds) * 1e6:.1f}" for seconds in zip(*rounds, strict=True)]
    spread = f"{as_ratio(low)} to {as_ratio(high)}"
    return [name, *times, f"{median(ratios):.3f}x", spread, str(len(rounds))]


def retry_seconds(database: Postgres, kill: Callable[[int], object]) -> float:
    """The server stamps the retry's start, so this does not depend on how soon it is seen."""
    statement = database.fetch_number("SELECT flake.submit('SELECT pg_sleep(600)')")
    row = f"FROM flake.statements WHERE statement_id = {statement} AND state = 'running'"
    pid = await_number(database, f"SELECT pid {row}")
    # Or a crash would replay all that the benchmark has written.
    database.fetch("CHECKPOINT")
    died_at = time.time()
    kill(pid)
    started = "SELECT (extract(epoch FROM started_at) * 1e6)::bigint"
    started_at = await_number(database, f"{started} {row} AND attempt = 2") / 1e6
    database.fetch(f"SELECT flake.cancel({statement})")
    await_number(database, "SELECT 1 WHERE NOT EXISTS (SELECT FROM flake.anchors)")
    return started_at - died_at


def measure_recovery(database: Postgres, options: Options, report: Report) -> None:
    deaths: dict[str, Callable[[int], object]] = {
        "pg_terminate_backend": lambda pid: database.fetch(f"SELECT pg_terminate_backend({pid})"),
        "a crash of the server": lambda pid: os.kill(pid, signal.SIGKILL),
    }
    rows = []
    for name, kill in deaths.items():
        times = [retry_seconds(database, kill) for _ in range(options.runs)]
        rows.append([name, as_ms(median(times)), as_ms(max(times))])
        report.bar(
            f"retry after {name}",
            f"{max(times):.2f} s",
            f"at most {RETRY_SECONDS} s",
            max(times) <= RETRY_SECONDS,
        )
    title = f"From a runner's death to the start of its retry, {options.runs} times"
    print_table(title, ["death", "median ms", "worst ms"], rows)


def measure_detached(database: Postgres, options: Options, report: Report) -> None:
    count = scaled(DETACHED, options)
    database.fetch("TRUNCATE narrow")

    def submit_and_wait() -> None:
        command = "format('INSERT INTO narrow VALUES (%s)', n)"
        ids = database.fetch(f"SELECT flake.submit({command}) FROM generate_series(1, {count}) n")
        database.fetch(f"SELECT flake.wait(unnest(ARRAY{[row[0] for row in ids]}))")

    seconds = seconds_of(submit_and_wait)
    found = database.fetch("SELECT count(*), count(DISTINCT id) FROM narrow")[0]
    problem = None if tuple(found) == (count, count) else f"{found} rows for {count}"
    report.note_difference("detached INSERTs", "their client", problem)
    print(f"\n{count:,} detached single-row INSERTs: {as_rate(count / seconds)} a second")


def run(options: Options, report: Report) -> None:
    database = Postgres("flake", "anchors", ["synchronous_commit=off", *options.settings], True)
    database.fetch("CREATE TABLE narrow (id integer, amount integer)")
    progress("Running short statements with and without the guard")
    rows = [measure_guard(database, options, report)]
    header = ["cost of", "with, µs", "without, µs", "ratio", "its quartiles", "rounds"]
    print_table("A short transaction with its commit", header, rows)

    progress("Running detached statements")
    with cluster.preloading(True):
        measure_detached(database, options, report)
        measure_recovery(database, options, report)
    database.drop()
