"""Detached statements under seeded faults. See docs/development.md."""

import argparse
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from textwrap import fill

from cluster import Cluster
from errors import CheckError, DisconnectedError, require
from injector import Injector
from node import wait_for
from plan import LEAST_FAULTS, plan_faults
from verdict import find_violations
from workload import Workload

FAULTS_PER_LOAD = 3
CASES_SHOWN = 5

# What must go wrong without the guard.
UNGUARDED = {"record not the last owner's", "commit after missed heartbeats", "not loaded once"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make test SUITES=faults FAULTS_ARGS=...")
    add = parser.add_argument
    add("--seed", type=int, default=1, help="default: 1")
    add("--statements", type=int, default=1000, help="default: 1000")
    add("--faults", type=int, default=200, help="default: 200")
    add("--no-preloading", action="store_true", help="run without a launcher")
    add("--no-guard", action="store_true", help="turn the guard off, and expect violations")
    # tools/test sets these: an empty directory of the server's user, and where the logs go.
    add("--directory", type=Path, required=True, help=argparse.SUPPRESS)
    add("--logs", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not LEAST_FAULTS <= options.faults <= options.statements:
        parser.error(f"--faults must be between {LEAST_FAULTS} and --statements")
    return options


def show_counts(title: str, counts: Counter[str]) -> None:
    print(fill(f"{title}: " + ", ".join(f"{name} {n}" for name, n in sorted(counts.items())), 100))


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        guard = "off" if options.no_guard else "enforce"
        self.cluster = Cluster(options.directory, guard, not options.no_preloading)
        self.workload = Workload(self.cluster, options.seed, options.statements)
        self.injector = Injector(self.cluster, self.workload, options.seed)

    def work(self) -> None:
        faults = plan_faults(self.options.seed, self.options.faults, self.cluster.is_preloaded)
        self.cluster.start()
        self.workload.create()
        for number, fault in enumerate(faults, 1):
            has_load = number % FAULTS_PER_LOAD == 0
            if has_load:
                self.workload.load_and_hang_up()
            self.injector.inject(fault, self.options.statements * number // len(faults))
            if has_load:
                self.workload.repeat_load(self.workload.loads - 1)
        self.injector.await_stopped()

        # A failover may have lost some.
        for number in range(self.workload.loads):
            self.workload.repeat_load(number)
        self.cluster.wake()
        session = self.cluster.session
        wait_for("the release of all anchors", lambda: not session.run("TABLE flake.anchors"))

    def report(self) -> None:
        done = list(self.injector.done.elements())
        show_counts("Faults", Counter(fault.kind for fault in done))
        show_counts("Where", Counter(fault.target for fault in done))
        attempts = self.cluster.session.value("SELECT sum(attempt) FROM flake.statements")
        blocked = self.injector.must_have_no_effect | self.injector.must_die_as_owner
        print(f"{attempts} attempts, {len(blocked)} blocked, {self.workload.loads} repeated loads")

    def judge(self) -> None:
        violations = find_violations(self.cluster, self.workload, self.injector)
        for name, cases in violations.items():
            print(f"Violation: {name}: {len(cases)} cases, such as {cases[:CASES_SHOWN]}")
        if self.options.no_guard:
            missing = UNGUARDED - set(violations)
            require(not missing, f"without the guard, these went unnoticed: {missing}")
        else:
            require(not violations, ", ".join(violations))

    def save_logs(self) -> None:
        logs: Path = self.options.logs
        logs.mkdir(parents=True, exist_ok=True)
        for node in self.cluster.nodes:
            if node.log.exists():
                shutil.copyfile(node.log, logs / f"{node.name}.log")
        (logs / "driver.sql").write_text("\n".join([*self.cluster.session.history, ""]))


def main() -> int:
    options = parse_options()
    print(
        f"Seed {options.seed}, {options.statements} statements, {options.faults} faults", flush=True
    )
    start = time.monotonic()
    run = Run(options)
    try:
        run.work()
        run.report()
        run.judge()
    except (CheckError, DisconnectedError) as error:
        print(f"FAILED: {str(error) or 'the server has gone'}")
        print(f"The servers' logs and the last statements are in {options.logs}")
        return 1
    finally:
        run.injector.await_stopped()
        run.save_logs()
        run.cluster.stop()
    print(f"As expected, after {time.monotonic() - start:.0f} seconds")
    return 0


if __name__ == "__main__":
    sys.exit(main())
