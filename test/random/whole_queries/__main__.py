"""Runs seeded random schemas, rows and statements on heap and flake, and compares them.

It connects as the PG* variables say, to a scratch server. See docs/development.md.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count

import server
from dice import Dice, Record, simplify
from model import Relation, TooLargeError
from profiles import PROFILES, SKEW_HANDLING, Settings, affordable, mixed_settings
from schema import make_schema
from statements import Case, Step, make_case

CASES_PER_SEED = 500
FEWEST_VIEW_ROWS = 5
REDUCING_SECONDS = 20


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='make test SUITES=queries QUERIES_ARGS="..."')
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of the first schema (default: 1)")
    add("--cases", type=int, default=CASES_PER_SEED, help=f"each {CASES_PER_SEED} get a new schema")
    add("--rerun", action="store_true", help="run each case under every profile of settings too")
    add("--skew-handling", choices=["off", "auto", "force"], help="(default: it varies)")
    add("--only", type=int, metavar="CASE", help="run this case, reduce it, and keep the database")
    add("--failures", type=int, default=10, help="stop after this many (default: 10)")
    return parser.parse_args()


class Round:
    """The cases of one seed."""

    def __init__(self, seed: int, tables: list[Relation], options: argparse.Namespace) -> None:
        self.seed, self.options = seed, options
        self.heap, self.flake = server.Side("heap"), server.Side("flake")
        self.tables = [table for table in tables if not self.is_poor_view(table)]

    def is_poor_view(self, table: Relation) -> bool:
        """One with hardly a row would leave too many cases without any."""
        if not table.sql.startswith("v"):
            return False
        outcome = self.heap.run(Case([Step(f"TABLE {table.sql}")]), {})
        return bool(outcome.state) or len(outcome.results[0][1]) < FEWEST_VIEW_ROWS

    def close(self) -> None:
        self.heap.close()
        self.flake.close()

    def make(self, number: int) -> tuple[Case, Record]:
        attempts = count()
        while True:
            record = Record()
            with suppress(TooLargeError):
                dice = Dice(record, f"case {self.seed} {number} {next(attempts)}")
                return make_case(dice, self.tables), record

    def check(self, number: int) -> str:
        """Returns what came of a case: "rows", "no rows", "errors" or "different"."""
        case, record = self.make(number)
        skew_handling = self.options.skew_handling
        mixed = mixed_settings(Dice(Record(), f"settings {self.seed} {number}"), skew_handling)
        pinned = {SKEW_HANDLING: skew_handling} if skew_handling else {}
        expected = self.heap.run(case, {})
        for wanted in [mixed, *PROFILES] if self.options.rerun else [mixed]:
            settings = affordable(wanted | pinned, case)
            if problem := server.difference(case, expected, self.flake.run(case, settings)):
                if self.options.only is not None:
                    case, settings, problem = self.reduce(case, record, settings, problem)
                self.report(number, case, settings, problem)
                return "different"
        if expected.state:
            return "errors"
        return "rows" if any(rows for _, rows in expected.results) else "no rows"

    def reduce(
        self, case: Case, record: Record, settings: Settings, problem: str
    ) -> tuple[Case, Settings, str]:
        """Makes the case again from simpler choices, so its answer stays defined."""
        deadline = time.monotonic() + REDUCING_SECONDS

        def fails(other: Case, under: Settings) -> bool:
            nonlocal case, settings, problem
            found = server.difference(other, self.heap.run(other, {}), self.flake.run(other, under))
            if not found or found.split(":")[0] != problem.split(":")[0]:
                return False
            case, settings, problem = other, under, found
            return True

        def still_fails() -> bool:
            if time.monotonic() > deadline:
                return False
            try:
                other = make_case(Dice(record, None), self.tables)
            except (TooLargeError, RecursionError):
                return False
            return len(other.script()) < len(case.script()) and fails(other, settings)

        for _ in range(3):
            for name in list(settings):
                fails(case, {key: value for key, value in settings.items() if key != name})
            simplify(record, still_fails)
        return case, settings, problem

    def report(self, number: int, case: Case, settings: Settings, problem: str) -> None:
        arguments = f"--seed {self.seed} --only {number}" + " --rerun" * self.options.rerun
        if self.options.skew_handling:
            arguments += f" --skew-handling {self.options.skew_handling}"
        print(f'\nmake test SUITES=queries QUERIES_ARGS="{arguments}"')
        print(f"{server.preamble('flake', settings)};\n{case.script()}{problem}", flush=True)


def verdicts(options: argparse.Namespace) -> Iterator[str]:
    locales = server.locales()
    for seed, first in enumerate(range(0, options.cases, CASES_PER_SEED), options.seed):
        schema = make_schema(seed, locales)
        server.create_database(schema)
        numbers = range(min(CASES_PER_SEED, options.cases - first))
        with closing(Round(seed, schema.tables, options)) as cases:
            yield from map(cases.check, numbers if options.only is None else [options.only])


def main() -> int:
    options = parse_options()
    counts: Counter[str] = Counter()
    for verdict in verdicts(options):
        counts[verdict] += 1
        if counts["different"] == options.failures:
            break
    print(
        f"{counts.total()} cases: {counts['rows']} with rows, {counts['errors']} with the same "
        f"error, {counts['different']} different"
    )
    if options.only is not None:
        return counts["different"]
    server.drop_database()
    return int(counts["different"] > 0 or counts["rows"] < counts.total() / 3)


if __name__ == "__main__":
    sys.exit(main())
