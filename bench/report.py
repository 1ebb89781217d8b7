"""Prints tables, and collects what the summary at the end needs."""

import sys
from collections import defaultdict

MIB = 1024 * 1024


def progress(message: str) -> None:
    """Shows a passing message on a terminal."""
    if sys.stderr.isatty():
        print(f"\r\033[K{message}\r", end="", file=sys.stderr, flush=True)


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """Prints Markdown that also reads well as plain text."""
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]
    progress("")
    print(f"\n{title}\n")
    for first, *others in [header, rule, *rows]:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        print("|", " | ".join(cells), "|", flush=True)


def as_ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 1}f}"


def as_mib(size: float) -> str:
    return f"{size / MIB:,.1f}"


def as_kib(size: float) -> str:
    return f"{size / 1024:,.0f}"


def as_rate(per_second: float) -> str:
    return f"{per_second:,.0f}"


def as_ratio(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.3f}x"


class Report:
    def __init__(self) -> None:
        self.disagreements: list[str] = []
        self.failures: list[str] = []
        # flake's figures by what was measured, then by scale factor.
        self.seconds: defaultdict[str, dict[float, float]] = defaultdict(dict)
        self.memory: defaultdict[str, dict[float, float]] = defaultdict(dict)
        self._bars: list[list[str]] = []

    def bar(self, measure: str, figure: str, bar: str, met: bool) -> None:
        self._bars.append([measure, figure, bar, "met" if met else "MISSED"])

    def ratio_bar(self, measure: str, ratio: float, limit: float) -> None:
        self.bar(measure, as_ratio(ratio), f"at most {limit:g}x", ratio <= limit)

    def rate_bar(self, measure: str, ratio: float, least: float) -> None:
        self.bar(measure, as_ratio(ratio), f"at least {least:.2g}x", ratio >= least)

    def count_bar(self, measure: str, total: int, missed: list[str]) -> None:
        figure = f"{total - len(missed)} of {total}"
        self.bar(
            measure, f"{figure}, not {' '.join(missed)}" if missed else figure, "all", not missed
        )

    def note_difference(self, what: str, other_engine: str, difference: str | None) -> None:
        if difference:
            self.disagreements.append(f"{what}, flake against {other_engine}: {difference}")

    def print_summary(self) -> None:
        print_table("Bars", ["measure", "flake", "bar", "verdict"], self._bars)
        print()
        for failure in self.failures:
            print(f"FAILED: {failure}")
        for disagreement in self.disagreements:
            print(f"WRONG ANSWER: {disagreement}")
        if not self.disagreements:
            print("No answers differed.")
