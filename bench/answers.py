"""Compares flake's answer with another engine's."""

import math
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal

from bench.engine import Rows

FLOAT_TOLERANCE = 1e-9


def neutral(value: object) -> object:
    """Removes what only reflects a result's type: char(n)'s padding, a date as a timestamp."""
    if isinstance(value, str):
        return value.rstrip(" ")
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)  # The server runs in UTC.
    if isinstance(value, date):
        return datetime.combine(value, time())
    return value


def is_identical(ours: object, theirs: object) -> bool:
    """Tells 1.0 from 1.00."""
    return repr(ours) == repr(theirs)


def is_equivalent(ours: object, theirs: object) -> bool:
    """DuckDB gives a float where PostgreSQL gives an exact average."""
    if isinstance(theirs, float) and isinstance(ours, float | Decimal | int):
        return math.isclose(ours, theirs, rel_tol=FLOAT_TOLERANCE)
    return neutral(ours) == neutral(theirs)


def sort_key(value: object) -> tuple[bool, object]:
    """Rounded, so that a float and the exact number that it stands for sort alike."""
    return value is None, float(f"{value:.9g}") if isinstance(value, float | Decimal) else neutral(
        value
    )


def in_fixed_order(rows: Rows) -> Rows:
    return sorted(rows, key=lambda row: list(map(sort_key, row)))


def difference(
    ours: Rows, theirs: Rows, ordered: bool, agree: Callable[[object, object], bool]
) -> str | None:
    """Describes the first difference, if there is one."""
    if len(ours) != len(theirs):
        return f"{len(ours)} rows against {len(theirs)}"
    if not ordered:
        ours, theirs = in_fixed_order(ours), in_fixed_order(theirs)
    for our_row, their_row in zip(ours, theirs, strict=True):
        if len(our_row) != len(their_row) or not all(map(agree, our_row, their_row)):
            return f"{our_row} against {their_row}"
    return None
