"""Comparisons of the twins. One statement reads both, so they share a snapshot at any level."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from errors import require
from schema import FLAKE, HEAP, INDEXES, TABLES
from session import Session
from transaction import Actions, Transaction

# The values of flake.engine, enable_seqscan, enable_indexscan and enable_bitmapscan for each.
PATHS = {
    "any": ("auto", "on", "on", "on"),
    "engine": ("force", "on", "off", "off"),
    "rows": ("off", "on", "off", "off"),
    "index": ("off", "off", "on", "off"),
    "bitmap": ("off", "off", "off", "on"),
}

AGGREGATES = [
    "SELECT kind, count(*), sum(amount), min(label), max(id) FROM items{twin} "
    "WHERE {where} GROUP BY kind",
    "SELECT count(*) FROM items{twin} WHERE {where}",
    "SELECT id, amount FROM items{twin} WHERE {where} ORDER BY amount DESC, id LIMIT 20",
    "SELECT label, count(*), sum(weight) FROM items{twin} JOIN parts{twin} ON item = id "
    "WHERE {where} GROUP BY label",
]


def prefer_path(session: Session, path: str) -> None:
    names = ("flake.engine", "enable_seqscan", "enable_indexscan", "enable_bitmapscan")
    session.run("; ".join(f"SET LOCAL {n} = {v}" for n, v in zip(names, PATHS[path], strict=True)))


def _signed_rows(query: str) -> str:
    """The query has "{twin}" after each table's name."""
    return " UNION ALL ".join(
        f"SELECT q::text AS line, {sign} AS sign FROM ({query.replace('{twin}', twin)}) q"
        for twin, sign in ((FLAKE, 1), (HEAP, -1))
    )


def _require_none(surplus: list[tuple[str, int]]) -> None:
    lines = "".join(f"\n  {count:+} {line[:100]}" for line, count in surplus[:20])
    require(not surplus, f"flake has {len(surplus)} rows more (+) or less (-) than heap:{lines}")


def compare(session: Session, query: str) -> None:
    _require_none(
        session.run(
            f"SELECT line, sum(sign) FROM ({_signed_rows(query)}) twins "
            "GROUP BY line HAVING sum(sign) <> 0"
        )
    )


def compare_table(session: Session, table: str, where: str = "true") -> None:
    compare(session, f"SELECT * FROM {table}{{twin}} WHERE {where}")


def _condition(tx: Transaction) -> str:
    if tx.writer and tx.random.random() < 0.5:
        return tx.any_keys().match("id")
    if tx.random.random() < 0.4:
        first = tx.random.randrange(tx.space.end)
        return f"id BETWEEN {first} AND {first + tx.random.choice([0, 50, 1000])}"
    _, condition = tx.random.choice(list(INDEXES.values()))
    return condition.format(n=tx.random.randrange(50))


def read_table(tx: Transaction) -> None:
    compare_table(tx.session, tx.random.choice(list(TABLES)))


def read_items(tx: Transaction) -> None:
    compare_table(tx.session, "items", _condition(tx))


def read_keys(tx: Transaction) -> None:
    """An index-only scan can answer this."""
    end = tx.random.randrange(tx.space.end)
    compare(tx.session, f"SELECT id FROM items{{twin}} WHERE id < {end}")


def aggregate(tx: Transaction) -> None:
    compare(tx.session, tx.random.choice(AGGREGATES).replace("{where}", _condition(tx)))


@contextmanager
def open_cursor(tx: Transaction, name: str) -> Iterator[None]:
    """Reads some rows before the block and the others after it."""
    query = f"SELECT * FROM items{{twin}} WHERE {_condition(tx)}"
    tx.session.run(f"DECLARE {name} CURSOR FOR {_signed_rows(query)}")
    rows = tx.session.run(f"FETCH {tx.random.choice([0, 1, 30])} FROM {name}")
    yield
    rows += tx.session.run(f"FETCH ALL FROM {name}")
    tx.session.run(f"CLOSE {name}")

    surplus: Counter[str] = Counter()
    for line, sign in rows:
        surplus[line] += sign
    _require_none([(line, count) for line, count in surplus.items() if count])
    tx.done["cursor"] += 1


def vary_settings(tx: Transaction) -> None:
    choices = {
        "flake.partition_rows": ["10", "100", "700", "131072"],
        "flake.inline_rows": ["0", "3", "64", "64", "1000"],
        "flake.write_memory": ["256kB", "96MB"],
        "flake.catalog_cache": ["0", "128MB", "128MB"],
        "flake.skew_handling": ["off", "auto", "force", "force"],
        "max_parallel_workers_per_gather": ["0", "1", "2", "2"],
        "parallel_setup_cost": ["0", "1000", "1000", "1000"],
        "min_parallel_table_scan_size": ["0", "8MB"],
    }
    tx.session.run("; ".join(f"SET {n} = '{tx.random.choice(v)}'" for n, v in choices.items()))
    paths = ["any", *PATHS] if tx.may_use_indexes else ["engine", "rows"]
    prefer_path(tx.session, tx.random.choice(paths))


READS: Actions = {read_table: 2, read_items: 6, read_keys: 1, aggregate: 4, vary_settings: 4}
