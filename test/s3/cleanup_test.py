"""Clean-up of objects, and what it must leave alone."""

import shutil
from pathlib import Path

import psycopg
import pytest

from helpers import fails, rows, value
from rig.postgres import wait_for
from rig.proxy import refusal, stall
from tables import (
    PUT_PARTITION,
    assert_sound,
    await_background,
    clean,
    create,
    fill,
    named,
    places,
    stored,
)


def replace_objects(connection):
    """With a retention of 0, nothing needs the old ones afterwards."""
    connection.execute("VACUUM FULL t")


def test_only_unneeded_objects_go(db, bucket):
    create(db)
    foreign = {next(iter(named(db))) + ".txt", ".flake-tables/other", "data.csv"}
    for key in foreign:
        bucket.put(key, b"not a partition")
    with db.transaction(force_rollback=True):
        fill(db, 5001, 7000)
        assert_sound(db, 7000)
    assert clean(db) == 2

    # In turn only the past, a dropped table and a clone need the first five.
    moment = value(db, "SELECT clock_timestamp()")
    db.execute("TRUNCATE t")
    assert clean(db) == 0
    db.execute(f"SELECT flake.clone_table('t', 'c', '{moment}'); SELECT flake.purge('t')")
    db.execute("DROP TABLE c")
    assert clean(db) == 0
    db.execute("SELECT flake.undrop_table('c')")
    assert clean(db) == 0
    assert_sound(db, 5000, "c")
    db.execute("DROP TABLE c")
    db.execute("SELECT flake.purge(dropped_id => id) FROM flake.dropped_tables")
    assert clean(db) == 5
    assert not stored(bucket)
    assert foreign <= set(bucket.keys())


def test_grace_counts_from_the_last_reference(db, bucket):
    create(db, retention="0")
    wait_for(lambda: clean(db, "1s") == 0 and age(db) > 1)
    db.execute("TRUNCATE t")
    assert clean(db, "1s") == 0
    assert rows(db, "SELECT objects, waiting_objects FROM flake.object_folders") == [(0, 5)]
    marked_at = age(db)
    wait_for(lambda: clean(db, "1s") == 5)
    assert age(db) >= marked_at + 1
    assert rows(db, "SELECT objects, waiting_objects FROM flake.object_folders") == [(0, 0)]
    assert not stored(bucket)


def age(connection):
    return value(connection, "SELECT age FROM flake.folder_catalog") / 1e9


@pytest.mark.parametrize("is_prepared", [False, True])
def test_unfinished_writer_keeps_its_objects(db, server, bucket, is_prepared):
    create(db, count=0)
    with server.connect(db.info.dbname) as cleaner:
        db.execute("BEGIN")
        fill(db, 1, 3000)
        assert value(db, "SELECT count(note) FROM t") == 3000
        if is_prepared:
            db.execute("PREPARE TRANSACTION 'load'")
        assert (clean(cleaner), clean(cleaner), len(stored(bucket))) == (0, 0, 3)
        db.execute("COMMIT PREPARED 'load'" if is_prepared else "COMMIT")
        assert clean(cleaner) == 0
    assert_sound(db, 3000)


def test_old_snapshot_keeps_its_objects(db, server, bucket):
    create(db, retention="0")
    with server.connect(db.info.dbname) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("DELETE FROM t WHERE id > 1000")
        db.execute("VACUUM t")
        assert clean(db) == 0
        assert value(reader, "SELECT count(note) FROM t") == 5000
        reader.execute("COMMIT")
    await_background(db)
    db.execute("VACUUM t")
    assert clean(db) == 4
    assert stored(bucket) == named(db)


def test_uncommitted_clone_keeps_its_objects(db, server):
    create(db, retention="0")
    with server.connect(db.info.dbname) as cloner:
        cloner.execute("BEGIN; SELECT flake.clone_table('t', 'c')")
        with fails("55006", "clone"):
            clean(db)
        cloner.execute("COMMIT")
    db.execute("DROP TABLE t")
    assert clean(db) == 0
    assert_sound(db, 5000, "c")


def test_failed_pass_is_made_up_for(db, bucket, proxy):
    create(db, retention="0")
    db.execute("TRUNCATE t")
    proxy.inject(refusal(403, "AccessDenied"), "^DELETE", after=2)
    with pytest.raises(psycopg.Error, match='stage "lake"'):
        clean(db)
    wait_for(lambda: len(stored(bucket)) == 3)
    proxy.inject(stall, "list-type")
    db.execute("SET statement_timeout = 200")
    with fails("57014"):
        db.execute("SELECT flake.clean_objects()")
    db.execute("RESET statement_timeout")
    proxy.heal()
    assert clean(db) == 3
    assert not stored(bucket)


def test_template_copy(db, server, bucket):
    create(db, retention="0")
    name, copy_name = db.info.dbname, f"{db.info.dbname}_copy"
    owner = value(db, "SELECT flake.object_owner()")
    db.close()
    server.run("createdb", f"-T{name}", copy_name)
    with server.connect(name) as original, server.connect(copy_name) as copy:
        fill(original, 5001, 6000)
        assert_sound(copy, 5000)
        replace_objects(copy)
        assert value(copy, "SELECT flake.take_over_objects()") == 0
        with fails("55006", "still exists"):
            copy.execute("SELECT flake.take_over_objects(%s)", [owner])
        assert clean(copy) == 0
        assert_sound(original, 6000)

        original.execute("DROP TABLE t")
        assert clean(original) == 6
        assert_sound(copy, 5000)
        original.close()
        server.run("dropdb", "--force", name)
        assert value(copy, "SELECT flake.take_over_objects(%s)", owner) == 1
        assert stored(bucket) == named(copy)
    server.run("dropdb", "--force", copy_name)


def lists_of_needs(bucket):
    return [key for key in bucket.sizes() if "/needs-" in key]


def test_copy_keeps_what_it_reads(new_server, bucket, store):
    server = new_server(
        "shared_preload_libraries = flake", "autovacuum_naptime = 1s", "autovacuum = off"
    )
    with server.connect() as connection:
        connection.execute(bucket.stage_sql("lake", store.endpoint))
        create(connection, retention="0")
        connection.execute("ALTER SYSTEM SET flake.object_grace = '1s'")
        connection.execute("ALTER DATABASE postgres SET flake.object_grace = '1h'")
        connection.execute("SELECT pg_reload_conf()")
    server.run("createdb", "--maintenance-db=template1", "-Tpostgres", "copy")

    # Nobody has connected to the copy.
    wait_for(lambda: lists_of_needs(bucket))
    with server.connect() as original, server.connect("copy") as copy:
        fill(original, 5001, 6000)
        own = named(original).keys() - named(copy).keys()
        original.execute("DROP TABLE t")
        assert clean(original) == len(own) == 1
        assert_sound(copy, 5000)
        server.run("dropdb", "--force", "copy")
        clean(original)
        clean(original)
    assert not stored(bucket) and not lists_of_needs(bucket)


def test_former_owner_keeps_what_it_reads(new_server, bucket, store):
    primary = new_server("autovacuum = off")
    first = primary.connect()
    first.execute(bucket.stage_sql("lake", store.endpoint))
    create(first, retention="0")
    second = new_server(copy_of=primary).connect()
    assert value(second, "SELECT flake.take_over_objects()") == 1
    second.execute("DROP TABLE t")
    fill(first, 5001, 6000)
    for _ in range(2):
        with fails("55000", "taken it over"):
            clean(first)
        assert clean(second) == 0
    assert_sound(first, 6000)


@pytest.mark.parametrize("content", [b"short\n", b"x" * 65])
def test_damaged_list_of_needs_stops_the_pass(db, bucket, content):
    create(db, retention="0", count=1000)
    db.execute("TRUNCATE t")
    key = value(db, "SELECT folder FROM flake.object_folders") + "needs-0000000000000000"
    bucket.put(key, content)
    with fails("XX001", "not a list"):
        clean(db)
    bucket.delete(key)
    assert clean(db) == 1


def test_backups_and_failover(new_server, bucket, store):
    primary = new_server("autovacuum = off")
    first = primary.connect()
    first.execute(bucket.stage_sql("lake", store.endpoint))
    create(first, retention="0")
    backup = new_server(copy_of=primary)
    standby = new_server(copy_of=primary, is_standby=True)

    # The backup has the same system identifier, timeline and transaction ids.
    with backup.connect() as restored:
        fill(first, 5001, 6000)
        fill(restored, 5001, 7000)
        assert (clean(first), clean(restored)) == (0, 0)
        assert_sound(restored, 7000)
        restored.execute("DROP TABLE t")
        assert clean(restored) == 1
    assert clean(first) == 0
    assert_sound(first, 6000)

    second = standby.connect()
    wait_for(lambda: value(second, "SELECT count(*) FROM t") == 6000)
    assert_sound(second, 6000)
    with fails("25006"):
        clean(second)
    standby.promote()
    replace_objects(second)
    assert clean(second) == 0
    assert value(second, "SELECT flake.take_over_objects()") == 1
    assert rows(second, "SELECT bool_and(is_own) FROM flake.object_folders") == [(True,)]

    first.execute("DROP TABLE t")
    with fails("55000", "taken it over"):
        clean(first)
    assert clean(second) == 6
    assert stored(bucket) == named(second)
    assert_sound(second, 6000)


def test_image_of_the_disk_notices_later_passes(db, bucket):
    create(db, retention="0")
    clean(db)
    db.execute("TRUNCATE t")
    bucket.put(value(db, "SELECT folder FROM flake.object_folders") + "passes", b"2")
    with fails("55000", "cleaned up since"):
        clean(db)
    assert len(stored(bucket)) == 5
    db.execute("SELECT flake.take_over_objects()")
    assert clean(db) == 5


def test_crash_empties_an_unlogged_table(new_server, bucket, store):
    server = new_server()
    with server.connect() as connection:
        connection.execute(bucket.stage_sql("lake", store.endpoint))
        create(connection, retention="0")
        connection.execute("ALTER TABLE t SET UNLOGGED")
        assert (clean(connection), places(connection)) == (5, {"lake"})
    server.stop("immediate")
    server.start()
    with server.connect() as connection:
        fill(connection, 1, 2000)
        assert clean(connection) == 5
        assert stored(bucket) == named(connection)
        assert_sound(connection, 2000)


def test_crash_and_upgrade(new_server, bucket, proxy):
    server = new_server("autovacuum_naptime = 1s", "flake.object_grace = 0")
    with server.connect() as connection:
        connection.execute(bucket.stage_sql("lake", proxy.endpoint))
        create(connection, storage="local")

        # The stage's first use, of which nothing is committed.
        proxy.inject(stall, PUT_PARTITION, after=3)
        connection.pgconn.send_query(b"SELECT flake.set_options('t', storage => 'lake')")
        wait_for(lambda: len(stored(bucket)) == 3)
        server.stop("immediate")
        connection.close()
    proxy.heal()
    server.start("shared_preload_libraries = flake")
    wait_for(lambda: not stored(bucket))
    with server.connect() as connection:
        assert places(connection) == {"local"}
        connection.execute("SELECT flake.set_options('t', storage => 'lake', retention => '0')")
        objects = named(connection)
    server.stop()

    server.run("mv", "data", "old")
    server.create()
    server.run(
        "pg_upgrade", "--no-sync", f"-b{Path(shutil.which('postgres')).parent}", "-dold", "-Ddata"
    )
    server.start()
    with server.connect() as connection:
        assert_sound(connection, 5000)
        replace_objects(connection)
        assert (clean(connection), stored(bucket)) == (0, objects | named(connection))
        connection.execute("SELECT flake.take_over_objects()")
        assert clean(connection) == len(objects)
