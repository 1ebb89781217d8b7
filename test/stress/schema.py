"""The tables. Each flake table has a heap twin, and a transaction changes both or neither."""

from session import Session

# What follows a table's name.
FLAKE = ""
HEAP = "_heap"
TWINS = (FLAKE, HEAP)

TABLES = {
    "items": "id int PRIMARY KEY, amount int, kind int, label text, body text",
    "parts": "item int REFERENCES items{twin} ON UPDATE CASCADE ON DELETE CASCADE, weight int",
    # It has no trigger, so nothing keeps a load of it from using workers.
    "archive": "item int, amount numeric, label text, body text",
    "tallies": "id int, total bigint",
    "ledger": "writer int, serial int",
}
ITEM_COLUMNS = "id, amount, kind, label, body"

# The indexes on items that come and go, each with a condition that it serves.
INDEXES = {
    "amount": ("INDEX {name} ON items (amount)", "amount BETWEEN {n} AND {n} + 200"),
    "partial": ("INDEX {name} ON items (label) WHERE kind = 3", "kind = 3 AND label > 'l{n}'"),
    "unique": ("UNIQUE INDEX {name} ON items ((-id)) INCLUDE (kind)", "-id < -{n} * 20"),
    "hash": ("INDEX {name} ON items USING hash (label)", "label = 'l{n}'"),
    "gin": (
        "INDEX {name} ON items USING gin ((ARRAY[kind, id % 50]))",
        "ARRAY[kind, id % 50] @> ARRAY[{n}]",
    ),
    "gist": (
        "INDEX {name} ON items USING gist (int4range(id % 50, id % 50 + 2))",
        "int4range(id % 50, id % 50 + 2) @> {n}",
    ),
    "spgist": ("INDEX {name} ON items USING spgist (label)", "label ^@ 'l{n}'"),
}


def item_values(key: str, salt: int) -> str:
    """An item's columns. One body in 97 is too large for an inline row."""
    return (
        f"{key}, {key} * {salt} % 1000, nullif(({key} + {salt}) % 8, 0), "
        f"'l' || {key} * {salt} % 50, "
        f"repeat(md5({key} || '/{salt}'), CASE ({key} + {salt}) % 97 WHEN 0 THEN 300 ELSE 1 END)"
    )


def create(session: Session) -> None:
    session.run("CREATE EXTENSION flake; CREATE EXTENSION amcheck")
    for twin, method in ((FLAKE, "flake"), (HEAP, "heap")):
        for table, columns in TABLES.items():
            session.run(f"CREATE TABLE {table}{twin} ({columns.format(twin=twin)}) USING {method}")
        session.run(f"CREATE INDEX ON parts{twin} (item); CREATE INDEX ON archive{twin} (item)")
    # On flake, the write lock alone must keep this key unique.
    session.run(f"ALTER TABLE tallies{HEAP} ADD PRIMARY KEY (id)")
