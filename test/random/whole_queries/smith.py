"""Runs SQLsmith on random flake tables. Fails if the server crashes, and reports internal errors.

It connects as the PG* variables say, to a scratch server whose log it reads and empties.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

import server
from dice import Dice, Record
from profiles import mixed_settings
from schema import make_schema

ROLE = "smith"
ROUND_SECONDS = 30
PREPARATION = f"""
SET client_min_messages = warning;
DROP SCHEMA on_heap CASCADE;
DROP SCHEMA staging CASCADE;
DROP ROLE IF EXISTS {ROLE};
CREATE ROLE {ROLE} LOGIN;
GRANT USAGE ON SCHEMA on_flake TO {ROLE};
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA on_flake TO {ROLE};
ALTER ROLE {ROLE} SET log_error_verbosity = verbose;
ALTER ROLE {ROLE} SET temp_file_limit = '1GB';
"""
CRASH = re.compile(r"^.*(terminated by signal|PANIC:|TRAP:).*(\n.*){0,300}", re.MULTILINE)
INTERNAL_ERROR = re.compile(
    r"ERROR:  XX000: ([^\n]*)\n.*?LOCATION:  ([^\n]*)\n(?:[^\n]*STATEMENT:  (.*?)\n(?!\t))?",
    re.DOTALL,
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='make test SUITES=sqlsmith SQLSMITH_ARGS="..."')
    add = parser.add_argument
    add("--log", type=Path, required=True, help="the server's log")
    add("--seed", type=int, default=1, help="of the first round (default: 1)")
    add("--seconds", type=int, default=20, help=f"a round takes {ROUND_SECONDS} (default: 20)")
    return parser.parse_args()


def run_round(seed: int, seconds: float) -> int:
    """Returns how many statements SQLsmith sent. It rolls each one back."""
    server.create_database(make_schema(seed, server.locales()))
    with server.connect(server.DATABASE) as connection:
        connection.execute(PREPARATION)
    settings = mixed_settings(Dice(Record(), f"sqlsmith {seed}"), None) | {"flake.engine": "force"}
    options = " ".join(f"-c {name}={value}" for name, value in settings.items())
    target = f"--target=dbname={server.DATABASE} user={ROLE}"
    command = ["sqlsmith", target, f"--seed={seed}", "--exclude-catalog", "--verbose"]
    done = subprocess.run(
        ["timeout", f"{seconds:.1f}", *command],
        env=os.environ | {"PGOPTIONS": f"-c jit=off {options}"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    # It prints a letter for each statement: a dot if that succeeded.
    return sum(map(len, re.findall(r"^[.etsSC]+$", done.stderr, re.MULTILINE)))


def main() -> int:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    statements = 0
    errors: Counter[str] = Counter()
    shortest: dict[str, str] = {}
    for seed in count(options.seed):
        seconds = min(ROUND_SECONDS, deadline - time.monotonic())
        if seconds < 1:
            break
        statements += run_round(seed, seconds)
        log = options.log.read_text(errors="replace")
        if crash := CRASH.search(log):
            print(f'{crash[0]}\nmake test SUITES=sqlsmith SQLSMITH_ARGS="--seed {seed}"')
            return 1
        os.truncate(options.log, 0)
        for message, location, statement in INTERNAL_ERROR.findall(log):
            errors[location] += 1
            example = f"{message} (seed {seed})\n{statement}"
            shortest[location] = min(shortest.get(location, example), example, key=len)
    for location, times in errors.most_common():
        print(f"\nInternal error at {location}, {times} times, such as: {shortest[location]}")
    print(f"{statements} statements, no crash, {errors.total()} internal errors")
    server.drop_database()
    return int(statements == 0)


if __name__ == "__main__":
    sys.exit(main())
