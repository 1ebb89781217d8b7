"""Short forms for tests of tables in a stage."""

import re

from helpers import rows, value
from rig.postgres import wait_for

PARTITION = r"\.flake-tables/\w{16}/\w{16}-\w{16}$"
PUT_PARTITION = f"^PUT .*{PARTITION}"


def store_in(connection, storage, table="t"):
    connection.execute("SELECT flake.set_options(%s, storage => %s)", [table, storage])


def fill(connection, first, last):
    connection.execute(
        f"INSERT INTO t SELECT g, md5(g::text) FROM generate_series({first}, {last}) g"
    )


def create(connection, storage="lake", count=5000, retention=None):
    """Makes the table t. The connection then writes partitions of 1,000 rows."""
    connection.execute("SET flake.partition_rows = 1000")
    connection.execute("CREATE TABLE t (id int, note text) USING flake")
    connection.execute(
        "SELECT flake.set_options('t', storage => %s, retention => %s)", [storage, retention]
    )
    fill(connection, 1, count)


def assert_sound(connection, count, table="t"):
    """It has the rows from 1 to count, and all its partitions can be read."""
    assert rows(connection, f"SELECT id FROM {table} ORDER BY id") == [
        (number + 1,) for number in range(count)
    ]
    assert not rows(connection, f"SELECT * FROM flake.check_table('{table}')")


def places(connection, table="t"):
    query = "SELECT stage FROM flake.partitions WHERE relation = %s::regclass"
    return {stage or "local" for (stage,) in rows(connection, query, table)}


def named(connection, table="t"):
    """The sizes of its present objects."""
    query = "SELECT object, bytes FROM flake.partitions WHERE relation = %s::regclass"
    return {key: size for key, size in rows(connection, query, table) if key is not None}


def stored(bucket):
    return {key: size for key, size in bucket.sizes().items() if re.match(PARTITION, key)}


def await_background(connection):
    """Outlasts the snapshots of background processes.

    It waits twice, since a snapshot taken meanwhile is as old as the transactions that still ran.
    """
    query = """SELECT virtualxid FROM pg_locks WHERE locktype = 'virtualxid' AND pid NOT IN
        (SELECT pid FROM pg_stat_activity WHERE backend_type IN ('client backend', 'startup'))"""
    for _ in range(2):
        old = set(rows(connection, query))
        wait_for(lambda old=old: not old & set(rows(connection, query)))


def purge(connection, table):
    """Also waits for the worker that follows."""
    connection.execute("SELECT flake.purge(%s)", [table])
    is_done = f"""SELECT bool_and(is_purged) AND NOT EXISTS
            (SELECT FROM flake.anchors WHERE kind = 'compaction')
        FROM flake.checkpoint_catalog JOIN flake.store_catalog USING (store_id)
        WHERE relation = '{table}'::regclass"""
    wait_for(lambda: value(connection, is_done))
    await_background(connection)


def clean(connection, grace="0"):
    """Returns how many objects were deleted."""
    await_background(connection)
    connection.execute(f"SET flake.object_grace = '{grace}'")
    return value(connection, "SELECT deleted_objects FROM flake.clean_objects()")
