"""Statements that change or lock rows. Each runs on flake first, and then on heap.

For a writer's own keys, heap gets the same statement and must give the same result. For shared
keys, flake settles who comes first: heap's statement is narrowed to the keys that flake's returned,
and must then succeed with the same result. No lock of the test's own keeps writers apart.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from errors import FOREIGN_KEY_VIOLATION, UNIQUE_VIOLATION, RefusedError, require
from keys import Keys
from reads import compare_table
from schema import FLAKE, HEAP, ITEM_COLUMNS, TWINS, item_values
from transaction import Actions, Transaction

VIOLATIONS = (UNIQUE_VIOLATION, FOREIGN_KEY_VIOLATION)
ROW = "hashtext(t::text)"

# Makes a twin's statement for some keys. The first column of its result, if it has one, is the key.
Statement = Callable[[str, Keys], str]


def _colliding(tx: Transaction, keys: Keys) -> AbstractContextManager[None]:
    return tx.session.expecting(*(VIOLATIONS if keys.shared or tx.may_be_blind else ()))


def _on_both(tx: Transaction, keys: Keys, statement: Statement, narrows: bool = True) -> None:
    with _colliding(tx, keys):
        ours = set(tx.session.run(statement(FLAKE, keys)))
    count = tx.session.row_count
    if keys.shared and narrows:
        keys = Keys(sorted({row[0] for row in ours}), shared=True)
    theirs = set(tx.session.run(statement(HEAP, keys)))
    require(
        ours == theirs and count == tx.session.row_count,
        f"flake affected {count} rows and heap {tx.session.row_count}; only flake returned "
        f"{sorted(ours - theirs)[:10]}, only heap {sorted(theirs - ours)[:10]}",
    )


def _items(keys: Keys, salt: int) -> str:
    return f"SELECT {item_values('k', salt)} FROM {keys.source()}"


def _missing_items(twin: str, keys: Keys, salt: int) -> str:
    return f"{_items(keys, salt)} WHERE NOT EXISTS (SELECT FROM items{twin} WHERE id = k)"


def _into_items(twin: str) -> str:
    return f"INSERT INTO items{twin} AS t ({ITEM_COLUMNS})"


def insert(tx: Transaction) -> None:
    salt = tx.salt()
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"{_into_items(twin)} {_missing_items(twin, keys, salt)} RETURNING id, {ROW}"
        ),
    )


def copy(tx: Transaction) -> None:
    keys = tx.any_keys()
    rows = tx.session.run(_missing_items(HEAP, keys, tx.salt()))
    with _colliding(tx, keys):
        tx.session.copy(f"items ({ITEM_COLUMNS})", rows)
    tx.session.copy(f"items{HEAP} ({ITEM_COLUMNS})", rows)


def insert_one_by_one(tx: Transaction) -> None:
    """Each row has a subtransaction, which a duplicate key or a whim rolls back."""
    keys, salt = tx.own_keys(), tx.salt()
    for twin in TWINS:
        tx.session.run(
            f"DO $$ DECLARE n int; BEGIN FOR n IN SELECT k FROM {keys.source()} LIMIT 100 LOOP "
            f"BEGIN {_into_items(twin)} VALUES ({item_values('n', salt)}); "
            f"PERFORM 1 / ((n + {salt}) % 5); "
            "EXCEPTION WHEN unique_violation OR division_by_zero THEN END; END LOOP; END $$"
        )


def _upsert(tx: Transaction, action: str) -> None:
    salt = tx.salt()
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"{_into_items(twin)} {_items(keys, salt)} "
            f"ON CONFLICT (id) DO {action} RETURNING id, {ROW}"
        ),
    )


def insert_or_skip(tx: Transaction) -> None:
    _upsert(tx, "NOTHING")


def insert_or_update(tx: Transaction) -> None:
    _upsert(tx, "UPDATE SET amount = t.amount + 1, body = excluded.body WHERE t.amount % 7 > 0")


def insert_parts(tx: Transaction) -> None:
    salt = tx.salt()
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"INSERT INTO parts{twin} AS t SELECT id, {salt} FROM items{twin} "
            f"WHERE {keys.match('id')} AND (id + {salt}) % 3 > 0 RETURNING item, {ROW}"
        ),
    )


def _archived(twin: str, keys: Keys) -> str:
    return f"SELECT id, amount, label, body FROM items{twin} WHERE {keys.match('id')}"


def archive_by_query(tx: Transaction) -> None:
    _on_both(
        tx, tx.own_keys(), lambda twin, keys: f"INSERT INTO archive{twin} {_archived(twin, keys)}"
    )


def archive_by_copy(tx: Transaction) -> None:
    rows = tx.session.run(_archived(HEAP, tx.own_keys()))
    for twin in TWINS:
        tx.session.copy(f"archive{twin}", rows)


def clear_archive(tx: Transaction) -> None:
    _on_both(
        tx,
        tx.own_keys(),
        lambda twin, keys: f"DELETE FROM archive{twin} WHERE {keys.match('item')}",
    )


def create_from_query(tx: Transaction) -> None:
    keys, table = tx.own_keys(), f"extract{tx.writer}"
    for twin, method in ((FLAKE, "flake"), (HEAP, "heap")):
        tx.session.run(f"CREATE TABLE {table}{twin} USING {method} AS {_archived(twin, keys)}")
    compare_table(tx.session, table)
    tx.session.run(f"DROP TABLE {table}, {table}{HEAP}")


def _violation(tx: Transaction, sql: str) -> str | None:
    tx.session.run("SAVEPOINT attempt")
    try:
        with tx.session.expecting(*VIOLATIONS):
            tx.session.run(sql)
    except RefusedError as error:
        if error.sqlstate not in VIOLATIONS:
            raise
        tx.session.run("ROLLBACK TO attempt; RELEASE attempt")
        return error.sqlstate
    tx.session.run("RELEASE attempt")
    return None


def risk_violation(tx: Transaction) -> None:
    keys, salt = tx.own_keys(), tx.salt()
    statements = [
        (
            f"{_into_items(twin)} {_items(keys, salt)}",
            f"INSERT INTO parts{twin} SELECT k, {salt} FROM {keys.source()}",
            f"UPDATE items{twin} SET id = id # 1 WHERE id = {keys.values[0]}",
        )
        for twin in TWINS
    ]
    # Or a failure would leave no lock, and TRUNCATE could come between the two.
    tx.session.run("LOCK items, parts IN ACCESS SHARE MODE")
    ours, theirs = (_violation(tx, choices[salt % 3]) for choices in statements)
    require(ours == theirs, f"flake's error is {ours} and heap's {theirs}")


def _where(tx: Transaction) -> str:
    return tx.random.choice(["true", "true", "amount % 3 = 0", "kind > 4", "label < 'l3'"])


def update(tx: Transaction) -> None:
    salt, where = tx.salt(), _where(tx)
    assignment = tx.random.choice(
        [
            "amount = amount + 1",
            "id = id, kind = (kind + 1) % 8",
            f"({ITEM_COLUMNS}) = ({item_values('id', salt)})",
        ]
    )
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"UPDATE items{twin} t SET {assignment} "
            f"WHERE {keys.match('id')} AND {where} RETURNING id, {ROW}"
        ),
    )


def update_keys(tx: Transaction) -> None:
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"UPDATE items{twin} t SET id = id # 1 WHERE {keys.match('id')} AND "
            f"NOT EXISTS (SELECT FROM items{twin} WHERE id = t.id # 1) RETURNING id # 1, {ROW}"
        ),
    )


def update_at_cursor(tx: Transaction) -> None:
    keys = tx.own_keys()
    for twin in TWINS:
        tx.session.run(
            f"DO $$ DECLARE c CURSOR FOR SELECT id FROM items{twin} WHERE {keys.match('id')} "
            "AND id % 100 < 10 FOR UPDATE; BEGIN FOR item IN c LOOP "
            f"UPDATE items{twin} SET amount = amount + 1 WHERE CURRENT OF c; "
            f"IF item.id % 2 = 0 THEN DELETE FROM items{twin} WHERE CURRENT OF c; END IF; "
            "END LOOP; END $$"
        )


def delete(tx: Transaction) -> None:
    where = _where(tx)
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"DELETE FROM items{twin} t WHERE {keys.match('id')} AND {where} RETURNING id, {ROW}"
        ),
    )


def delete_parts(tx: Transaction) -> None:
    _on_both(
        tx,
        tx.own_keys(),
        lambda twin, keys: (
            f"DELETE FROM parts{twin} t WHERE {keys.match('item')} RETURNING item, {ROW}"
        ),
    )


def merge(tx: Transaction) -> None:
    """It changes every key, so there is nothing to narrow."""
    salt = tx.salt()
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"MERGE INTO items{twin} t USING {keys.source()} ON id = k "
            "WHEN MATCHED AND amount % 4 = 0 THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET amount = amount + 1 "
            f"WHEN NOT MATCHED THEN INSERT ({ITEM_COLUMNS}) VALUES ({item_values('k', salt)})"
        ),
        narrows=False,
    )


def merge_without_index(tx: Transaction) -> None:
    key = tx.random.randrange(5)
    for twin in TWINS:
        tx.session.run(
            f"MERGE INTO tallies{twin} USING (SELECT {key} AS k) source ON id = k "
            "WHEN MATCHED AND total = 3 THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET total = total + 1 "
            "WHEN NOT MATCHED THEN INSERT VALUES (k, 1)"
        )


def lock_rows(tx: Transaction) -> None:
    mode = tx.random.choice(["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"])
    columns = "id" if mode == "KEY SHARE" else f"id, {ROW}"
    _on_both(
        tx,
        tx.any_keys(),
        lambda twin, keys: (
            f"SELECT {columns} FROM items{twin} t WHERE {keys.match('id')} FOR {mode}"
        ),
    )


# These take no write lock, so transactions that keep to them overlap with all others.
INSERTS: Actions = {
    insert: 10,
    copy: 4,
    insert_one_by_one: 2,
    insert_or_skip: 5,
    insert_parts: 4,
    archive_by_query: 4,
    archive_by_copy: 3,
    create_from_query: 1,
}

CHANGES: Actions = INSERTS | {
    insert_or_update: 5,
    risk_violation: 4,
    update: 12,
    update_keys: 5,
    update_at_cursor: 2,
    delete: 9,
    delete_parts: 4,
    clear_archive: 10,
    merge: 5,
    merge_without_index: 5,
    lock_rows: 4,
}
