"""The whole check: the tables are sound, and every way to read them agrees with heap."""

from errors import require
from reads import compare_table, prefer_path
from schema import TABLES
from session import Session

PLAN_NODES = {
    "engine": "Custom Scan",
    "rows": "Seq Scan",
    "index": "Index Scan",
    "bitmap": "Bitmap Heap Scan",
}

BTREES = """
    SELECT indexrelid::regclass FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    JOIN pg_am a ON a.oid = relam
    WHERE indisvalid AND amname = 'btree'
      AND indrelid IN ('items'::regclass, 'parts'::regclass, 'archive'::regclass)"""


def audit(session: Session) -> None:
    """Writers may go on meanwhile, but nobody may drop an index concurrently."""
    session.run(f"BEGIN; LOCK {', '.join(TABLES)} IN ACCESS SHARE MODE")
    for table in TABLES:
        problems = session.run(f"SELECT * FROM flake.check_table('{table}')")
        require(not problems, f"flake.check_table finds in {table}: {problems}")
        compare_table(session, table)
    for index in session.column(BTREES):
        session.run(f"SELECT bt_index_check('{index}', heapallindexed => true)")
    for path, node in PLAN_NODES.items():
        prefer_path(session, path)
        plan = session.column("EXPLAIN SELECT * FROM items WHERE id >= 0")
        require(any(node in line for line in plan), f"no {node} in: {plan}")
        compare_table(session, "items", "id >= 0")
    session.run("COMMIT")
