"""DDL and compaction in the middle of a writer's transaction. What changes rows, both twins get."""

from errors import TOO_MANY_COLUMNS
from reads import compare_table
from schema import INDEXES, TABLES, TWINS
from transaction import Actions, Transaction


def _alter_items(tx: Transaction, action: str) -> None:
    for twin in TWINS:
        tx.session.run(f"ALTER TABLE items{twin} {action}")


def _extra_column(tx: Transaction) -> str:
    return f"extra{tx.random.randrange(3)}"


def add_column(tx: Transaction) -> None:
    definition = tx.random.choice(
        [
            "date",
            f"numeric DEFAULT {tx.salt()}.50",
            f"text NOT NULL DEFAULT 'x{tx.salt()}'",
            "bigint GENERATED ALWAYS AS (id * 3 + kind) STORED",
        ]
    )
    # Dropped columns count, and a long run drops many.
    with tx.session.expecting(TOO_MANY_COLUMNS):
        _alter_items(tx, f"ADD IF NOT EXISTS {_extra_column(tx)} {definition}")


def drop_column(tx: Transaction) -> None:
    _alter_items(tx, f"DROP IF EXISTS {_extra_column(tx)}")


def retype_column(tx: Transaction) -> None:
    """The last two need no rewrite."""
    change = ["amount TYPE int", "amount TYPE numeric", "body TYPE varchar", "body TYPE text"]
    _alter_items(tx, f"ALTER {tx.random.choice(change)}")


def replace_index(tx: Transaction) -> None:
    name = f"index{tx.random.randrange(3)}"
    definition, _ = tx.random.choice(list(INDEXES.values()))
    tx.session.run("LOCK items IN SHARE ROW EXCLUSIVE MODE")
    tx.session.run(f"DROP INDEX IF EXISTS {name}")
    tx.session.run(f"CREATE {definition.format(name=name)}")


def reindex(tx: Transaction) -> None:
    tx.session.run(f"REINDEX TABLE {tx.random.choice(['items', 'parts'])}")


def cluster(tx: Transaction) -> None:
    tx.session.run(
        tx.random.choice(["CLUSTER items USING items_pkey", "CLUSTER parts USING parts_item_idx"])
    )


def truncate(tx: Transaction) -> None:
    """Looks first, so that no wrong row goes unnoticed."""
    for table in ("items", "parts"):
        compare_table(tx.session, table)
    tables = tx.random.choice([["parts"], ["items", "parts"]])
    tx.session.run(f"TRUNCATE {', '.join(table + twin for twin in TWINS for table in tables)}")


def compact_in_transaction(tx: Transaction) -> None:
    tx.session.run(f"SELECT flake.compact('{tx.random.choice(list(TABLES))}')")


DEFINITIONS: Actions = {
    add_column: 1,
    drop_column: 1,
    retype_column: 0.7,
    replace_index: 1.2,
    reindex: 0.5,
    cluster: 1,
    truncate: 0.4,
    compact_in_transaction: 3,
}
