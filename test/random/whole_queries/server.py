"""Runs cases on the two sides of a database, and compares what comes of them."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.types.string import TextLoader

from profiles import Settings
from schema import CASELESS, ENGLISH, Locales, Schema, side_settings
from statements import Case

DATABASE = "flake_whole_queries"
LOST = "lost connection"
RESTART_SECONDS = 60
COMMON = "SET jit = off; SET timezone = 'UTC'; SET statement_timeout = '30s'"
SIDES = {
    "heap": "SET flake.engine = off; SET max_parallel_workers_per_gather = 0; "
    "SET enable_nestloop = off; SET work_mem = '64MB'",
    "flake": "SET flake.engine = force",
}

Row = tuple[str | None, ...]


@dataclass
class Outcome:
    """The command tag and rows of each step, up to one that fails."""

    results: list[tuple[str | None, list[Row]]] = field(default_factory=list)
    state: str = ""
    message: str = ""

    def ending(self) -> str:
        return f"{self.state} {self.message}" if self.state else "no error"


def connect(database: str) -> psycopg.Connection[Row]:
    """Every value comes as the server spells it. Waits for a server that has crashed."""
    as_text = AdaptersMap()
    as_text.register_loader(0, TextLoader)
    deadline = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            return psycopg.connect(
                dbname=database,
                autocommit=True,
                prepare_threshold=None,
                context=as_text,
                client_encoding="UTF8",
            )
        except psycopg.OperationalError as error:
            is_restarting = re.search("the database system is|closed the connection", str(error))
            if not is_restarting or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def has_collation(definition: str) -> bool:
    with connect("postgres") as connection:
        try:
            connection.execute(f"CREATE COLLATION pg_temp.tried ({definition})")
        except (psycopg.errors.InvalidParameterValue, psycopg.errors.FeatureNotSupported):
            return False
    return True


def locales() -> Locales:
    return Locales(has_collation(f"locale = '{ENGLISH}'"), has_collation(CASELESS))


def drop_database() -> None:
    with connect("postgres") as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")


def create_database(schema: Schema) -> None:
    drop_database()
    with connect("postgres") as connection:
        options = f"TEMPLATE template0 ENCODING UTF8 LOCALE '{schema.locale}'"
        connection.execute(f"CREATE DATABASE {DATABASE} {options}")
    with connect(DATABASE) as connection:
        connection.execute(schema.script)


def preamble(side: str, settings: Settings) -> str:
    local = "".join(f"; SET {name} = '{value}'" for name, value in settings.items())
    return f"{side_settings(side)}; {COMMON}; {SIDES[side]}{local}"


class Side:
    def __init__(self, name: str) -> None:
        self._name = name
        self._connect()

    def _connect(self) -> None:
        self._connection = connect(DATABASE)
        self._connection.execute(f"LOAD 'flake'; {preamble(self._name, {})}")

    def close(self) -> None:
        self._connection.close()

    def run(self, case: Case, settings: Settings) -> Outcome:
        outcome = Outcome()
        begin = "BEGIN" + "".join(f"; SET {name} = '{value}'" for name, value in settings.items())
        try:
            self._connection.execute(begin)
        except psycopg.OperationalError:  # The other side has crashed the server.
            self._connect()
            self._connection.execute(begin)
        try:
            for step in case.steps:
                cursor = self._connection.execute(step.sql)
                has_rows = cursor.pgresult is not None and cursor.pgresult.nfields > 0
                outcome.results.append(
                    (cursor.statusmessage, cursor.fetchall() if has_rows else [])
                )
        except psycopg.Error as error:
            outcome.state, outcome.message = error.sqlstate or LOST, str(error).split("\n")[0]
        try:
            self._connection.execute("ROLLBACK; DEALLOCATE ALL")
        except psycopg.OperationalError:
            outcome.state = LOST
            time.sleep(1)  # Until the postmaster has ended all other sessions.
            self._connect()
        return outcome


def row_difference(heap: list[Row], flake: list[Row], order: tuple[int, ...]) -> str | None:
    if heap == flake:
        return None
    expected, actual = Counter(heap), Counter(flake)
    if expected != actual:
        return (
            f"other rows: {len(heap)} on heap, {len(flake)} on flake\n"
            f"only on heap:  {list((expected - actual).elements())[:3]}\n"
            f"only on flake: {list((actual - expected).elements())[:3]}"
        )
    for number, (ours, theirs) in enumerate(zip(heap, flake, strict=True), 1):
        if any(ours[place] != theirs[place] for place in order):
            return f"other order: at row {number}\nheap:  {ours}\nflake: {theirs}"
    return None


def difference(case: Case, heap: Outcome, flake: Outcome) -> str | None:
    """The text up to the first colon is the kind of difference."""
    if heap.state not in ("", case.failure):
        return f"unforeseen {heap.state} on heap: {heap.message}"
    if (heap.state, len(heap.results)) != (flake.state, len(flake.results)):
        return f"other ending {flake.state}: {heap.ending()} on heap, {flake.ending()} on flake"
    for step, expected, actual in zip(case.steps, heap.results, flake.results, strict=False):
        if problem := row_difference(expected[1], actual[1], step.order):
            return problem
        if expected[0] != actual[0]:
            return f"other command tag: {expected[0]} on heap, {actual[0]} on flake"
    return None
