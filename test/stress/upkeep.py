"""Maintenance, each step in a transaction of its own."""

from audit import audit
from schema import INDEXES, TABLES
from transaction import Actions, Transaction


def _any_table(tx: Transaction) -> str:
    return tx.random.choice(["items", *TABLES])


def compact(tx: Transaction) -> None:
    tx.session.run(f"SET flake.partition_rows = {tx.random.choice([300, 2000, 131072])}")
    tx.session.run(f"SELECT flake.compact('{_any_table(tx)}')")


def recluster(tx: Transaction) -> None:
    tx.session.run(f"SET flake.partition_rows = {tx.random.choice([300, 2000])}")
    tx.session.run("SELECT flake.recluster('archive')")


def vacuum(tx: Transaction) -> None:
    options = tx.random.choice(["", "FREEZE", "ANALYZE", "(INDEX_CLEANUP off)"])
    tx.session.run(f"VACUUM {options} {_any_table(tx)}")


def vacuum_catalog(tx: Transaction) -> None:
    tx.session.run("VACUUM flake.commit_catalog, flake.partition_catalog")


def vacuum_full(tx: Transaction) -> None:
    tx.session.run(f"VACUUM FULL {_any_table(tx)}")


def index_concurrently(tx: Transaction) -> None:
    failed = tx.session.column("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid")
    for index in failed:
        tx.session.run(f"DROP INDEX {index}")
    if tx.random.random() < 0.3:
        tx.session.run("REINDEX INDEX CONCURRENTLY items_pkey")
        return
    definition, _ = tx.random.choice(list(INDEXES.values()))
    tx.session.run("DROP INDEX CONCURRENTLY IF EXISTS concurrent")
    tx.session.run(f"CREATE {definition.format(name='CONCURRENTLY concurrent')}")


def checkpoint(tx: Transaction) -> None:
    tx.session.run("CHECKPOINT")


def audit_now(tx: Transaction) -> None:
    audit(tx.session)


UPKEEP: Actions = {
    compact: 12,
    recluster: 3,
    vacuum: 10,
    vacuum_catalog: 1,
    vacuum_full: 2.5,
    index_concurrently: 2.5,
    checkpoint: 1,
    audit_now: 1,
}
