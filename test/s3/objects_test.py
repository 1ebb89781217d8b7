"""Tables whose partitions are objects: writing, moving, and DDL on their stage."""

import psycopg
import pytest

from helpers import fails, rows, value
from rig.proxy import refusal
from tables import (
    PUT_PARTITION,
    assert_sound,
    clean,
    create,
    fill,
    named,
    places,
    purge,
    store_in,
    stored,
)


def test_changes_match_heap(db, bucket):
    create(db)
    db.execute("CREATE TABLE h AS SELECT * FROM t; CREATE UNIQUE INDEX ON t (id)")
    assert places(db) == {"lake"}
    assert stored(bucket) == named(db)
    assert value(db, "SELECT pg_relation_size('t')") == 8192
    for command in [
        "UPDATE {} SET note = note || '!' WHERE id % 7 = 0",
        "DELETE FROM {} WHERE id BETWEEN 1000 AND 2499",
        "INSERT INTO {} VALUES (9000, 'inline')",
        "VACUUM {}",
        "ALTER TABLE {} ADD extra int DEFAULT 5",
        "VACUUM FULL {}",
        "ALTER TABLE {} ALTER id TYPE bigint",
        "INSERT INTO {0} SELECT id + 10000, note FROM {0}",
    ]:
        db.execute(command.format("t"))
        db.execute(command.format("h"))
        assert rows(db, "SELECT * FROM t ORDER BY id") == rows(db, "SELECT * FROM h ORDER BY id")
    db.execute("SELECT flake.set_options('t', cluster_by => '{note}'); SELECT flake.recluster('t')")
    db.execute("CLUSTER t USING t_id_idx; ANALYZE t; SET enable_seqscan = off")
    assert rows(db, "SELECT * FROM t WHERE id = 77") == rows(db, "SELECT * FROM h WHERE id = 77")
    assert rows(db, "SELECT * FROM t ORDER BY id") == rows(db, "SELECT * FROM h ORDER BY id")
    assert value(db, "SELECT reltuples FROM pg_class WHERE relname = 't'") == 7002
    assert places(db) == {"lake"}
    assert value(db, "SELECT active_bytes FROM flake.tables") == sum(named(db).values())
    assert not rows(db, "SELECT * FROM flake.check_table('t')")


def test_transaction_reads_its_uploads(db, proxy):
    create(db, count=0)
    db.execute("CREATE UNIQUE INDEX ON t (id)")
    db.execute("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
    proxy.delay = 0.02
    with db.transaction():
        fill(db, 1, 3000)
        with fails("23505"), db.transaction():
            fill(db, 2999, 3000)
        db.execute("SET LOCAL flake.engine = force")
        assert value(db, "SELECT sum(id) FROM t") == 3000 * 3001 // 2
    assert_sound(db, 3000)


def test_parallel_load_logs_little(new_server, bucket, store):
    server = new_server("autovacuum = off")
    file = server.directory / "lines.txt"
    source = "SELECT g, md5(g::text) || md5((-g)::text) FROM generate_series(1, 120000) g"
    with server.connect() as db:
        db.execute(bucket.stage_sql("lake", store.endpoint))
        create(db, count=0, retention="0")
        db.execute("SET flake.partition_rows = 16384; SET max_parallel_workers_per_gather = 2")
        db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0")
        db.execute("SET min_parallel_table_scan_size = 0; SET flake.engine = force")
        db.execute(f"CREATE UNLOGGED TABLE s USING flake AS {source}; COPY s TO '{file}'")
        for load in [f"COPY t FROM '{file}'", "INSERT INTO t SELECT * FROM s"]:
            before = value(db, "SELECT pg_current_wal_insert_lsn()")
            db.execute(load)
            logged = value(db, "SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", before)
            assert logged < sum(named(db).values()) * 0.02
            assert named(db).items() <= stored(bucket).items()
            assert not rows(db, "SELECT * FROM s EXCEPT ALL SELECT * FROM t")
            assert value(db, "SELECT count(*) FROM t") == 120000
            db.execute("TRUNCATE t")


def test_index_reads_what_workers_have_uploaded(db, server, proxy):
    file = server.directory / "keys.txt"
    create(db, count=0)
    db.execute(f"COPY (SELECT g, repeat('x', 200) FROM generate_series(1, 30000) g) TO '{file}'")
    db.execute("SET flake.partition_rows = 4096; SET min_parallel_table_scan_size = 0")
    db.execute("CREATE UNIQUE INDEX ON t (id)")
    proxy.delay = 0.05
    db.execute(f"COPY t FROM '{file}'")
    proxy.heal()
    with fails("23505"):
        fill(db, 30000, 30000)
    assert_sound(db, 30000)


def test_documents_and_restore(db):
    db.execute("SET flake.default_storage = lake; SET flake.partition_rows = 1000")
    db.execute(
        "CREATE TABLE h AS SELECT jsonb_build_object('id', g, 'tags', jsonb_build_array(g % 3),"
        " 'user', jsonb_build_object('name', 'n' || g % 50), 'rare' || g % 400, true) AS doc"
        " FROM generate_series(1, 3000) g"
    )
    db.execute("CREATE TABLE t USING flake AS TABLE h; SET flake.engine = force")
    moment = value(db, "SELECT clock_timestamp()")
    db.execute("DELETE FROM t WHERE (doc ->> 'id')::int % 2 = 0; SELECT flake.compact('t')")
    db.execute(f"SELECT flake.restore_table('t', '{moment}')")
    assert places(db) == {"lake"}
    for query in [
        "SELECT doc -> 'user' ->> 'name', sum((doc ->> 'id')::int) FROM {} GROUP BY 1 ORDER BY 1",
        "SELECT doc FROM {} WHERE doc ? 'rare7' OR doc @> '{{\"id\": 2500}}' ORDER BY 1",
    ]:
        assert rows(db, query.format("t")) == rows(db, query.format("h")) != []


def test_parent_is_analyzed_with_its_objects(db):
    db.execute(
        "CREATE TABLE t (id int, note text) PARTITION BY RANGE (id);"
        "CREATE TABLE cold PARTITION OF t FOR VALUES FROM (1) TO (20001) USING flake;"
        "CREATE TABLE hot PARTITION OF t DEFAULT USING flake"
    )
    store_in(db, "lake", "cold")
    fill(db, 1, 40000)
    db.execute("SET default_statistics_target = 2; ANALYZE t")
    query = "SELECT histogram_bounds::text::int[] FROM pg_stats WHERE inherited AND attname = 'id'"
    assert 15000 < value(db, query)[1] < 25000


def test_uploads_overlap(db, proxy):
    create(db, count=0)
    proxy.delay = 0.1
    fill(db, 1, 5000)
    assert len({each.connection for each in proxy.requests(PUT_PARTITION)}) > 1


def test_move_keeps_numbers_history_and_streams(db, bucket):
    create(db, storage="local")
    db.execute("CREATE INDEX ON t (id); SELECT flake.create_stream('changes', 't')")
    moment = value(db, "SELECT clock_timestamp()")
    db.execute("DELETE FROM t WHERE id % 100 = 0; INSERT INTO t VALUES (5001, 'inline')")
    db.execute("SELECT flake.clone_table('t', 'c')")

    def state():
        return [
            rows(db, "SELECT ctid, * FROM t"),
            rows(db, f"SELECT * FROM flake.at(NULL::t, '{moment}') ORDER BY id"),
            rows(db, "SELECT * FROM changes ORDER BY id"),
            rows(db, "SELECT * FROM t WHERE id = 4321"),
            rows(db, "SELECT * FROM c ORDER BY id"),
        ]

    before = state()
    store_in(db, "lake")
    assert (places(db), places(db, "c")) == ({"lake"}, {"local"})
    assert state() == before
    store_in(db, "lake", "c")
    purge(db, "c")
    db.execute("VACUUM c")
    db.execute("VACUUM t")
    assert value(db, "SELECT pg_relation_size('t')") == 8192
    assert state() == before

    db.execute("SELECT flake.reset_options('t', 'storage')")
    db.execute("VACUUM t")
    assert places(db) == {"local"}
    clean(db)
    assert stored(bucket) == named(db, "c")
    assert state() == before
    assert not rows(db, "SELECT * FROM flake.check_table('t')")


def test_move_can_be_rolled_back(db, bucket):
    create(db, storage="local")
    with db.transaction(force_rollback=True):
        store_in(db, "lake")
        with fails("55000", "Commit first"), db.transaction():
            store_in(db, "local")
    assert places(db) == {"local"}
    assert clean(db) == 5
    assert not stored(bucket)


def test_vacuum_moves_what_was_written_meanwhile(db, server):
    create(db, storage="local")
    with server.connect(db.info.dbname) as writer, writer.transaction():
        writer.execute("SET flake.partition_rows = 1000")
        fill(writer, 5001, 7000)
        store_in(db, "lake")
    assert places(db) == {"lake", "local"}
    db.execute("VACUUM t")
    assert places(db) == {"lake"}
    assert_sound(db, 7000)


def test_inheritance_and_default(db):
    db.execute(
        "CREATE TABLE t (id int, note text) PARTITION BY RANGE (id);"
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (1) TO (1000) USING flake;"
        "CREATE TABLE b PARTITION OF t FOR VALUES FROM (1000) TO (2000) USING flake"
    )
    fill(db, 1, 1999)
    store_in(db, "local", "b")
    store_in(db, "lake")
    db.execute("CREATE TABLE c PARTITION OF t DEFAULT USING flake")
    fill(db, 2000, 3000)
    db.execute("SET flake.default_storage = lake")
    db.execute("CREATE MATERIALIZED VIEW d USING flake AS SELECT * FROM t")
    db.execute("CREATE TEMP TABLE e USING flake AS SELECT * FROM t")
    db.execute("RESET flake.default_storage")
    db.execute("VACUUM d")
    found = [places(db, table) for table in "abcde"]
    assert found == [{"lake"}, {"local"}, {"lake"}, {"lake"}, {"local"}]
    with fails("0A000", "temporary"):
        store_in(db, "lake", "e")


def test_option_is_checked(db):
    create(db, storage="local", count=0)
    db.execute("CREATE SERVER files FOREIGN DATA WRAPPER flake_stage OPTIONS (url 'file:///none')")
    for name, sqlstate in [("none", "42704"), ("files", "42809"), ("", "22023")]:
        with fails(sqlstate):
            store_in(db, name)


def test_privileges(db):
    user = f"{db.info.dbname}_user"
    create(db)
    db.execute("SELECT flake.set_options('t', auto_cluster => false)")
    db.execute(f"CREATE ROLE {user}; GRANT CREATE ON SCHEMA public TO {user}")
    db.execute(f"GRANT SELECT, INSERT ON t TO {user}; SET ROLE {user}")
    fill(db, 5001, 6000)
    db.execute("SELECT flake.clone_table('t', 'c')")
    assert value(db, "SELECT count(*) FROM c") == 6000
    options = value(db, "SELECT options FROM flake.tables WHERE relation = 'c'::regclass")
    assert options == {"auto_cluster": False}
    for command in [
        "SELECT flake.set_options('t', storage => 'local')",
        "SELECT flake.set_options('c', storage => 'lake')",
        """SECURITY LABEL FOR flake ON TABLE c IS '{"storage": "lake"}'""",
        "SET flake.default_storage = lake",
        "SET flake.object_grace = 0",
        "SELECT flake.clean_objects()",
        "SELECT flake.take_over_objects()",
        "SELECT * FROM flake.object_folders",
    ]:
        with fails("42501"):
            db.execute(command)
    db.execute("SET check_function_bodies = off")
    db.execute("""SECURITY LABEL FOR flake ON TABLE c IS '{"storage": "lake"}'""")
    assert value(db, "SELECT options FROM flake.tables WHERE relation = 'c'::regclass") == {}
    db.execute(f"RESET ROLE; GRANT USAGE ON FOREIGN SERVER lake TO {user}; SET ROLE {user}")
    store_in(db, "lake", "c")


def test_files_leave_tables_alone(db):
    create(db)
    key = next(iter(named(db)))
    unload = """SELECT flake.unload('SELECT 1 AS a', %s, 'csv', '{"overwrite": true}')"""
    db.execute(unload, ["@lake/"])
    assert value(db, "SELECT count(*) FROM flake.list_files('@lake/')") == 1
    for location in [f"@lake/{key}", "@lake/./.flake-tables/"]:
        for query in [unload, "SELECT flake.read_files(%s, 'csv')"]:
            with fails("42501", "reserved"):
                db.execute(query, [location])
    assert_sound(db, 5000)


def test_dump_and_restore(db, server, bucket):
    create(db)
    originals = stored(bucket)
    name = db.info.dbname
    server.run("pg_dump", "-Fc", f"-f{name}.dump", name)
    server.run("createdb", "-Ttemplate0", f"{name}_restored")
    server.run("pg_restore", "--exit-on-error", f"-d{name}_restored", f"{name}.dump")
    with server.connect(f"{name}_restored") as restored:
        assert places(restored) == {"lake"}
        assert_sound(restored, 5000)
        assert stored(bucket) == originals | named(restored)
        assert not originals.keys() & named(restored).keys()
    server.run("dropdb", "--force", f"{name}_restored")


def test_restore_without_the_stage_keeps_other_options(new_server, bucket, store):
    server = new_server(f"flake.root_key_command = 'echo {'5a' * 32}'")
    with server.connect() as connection:
        connection.execute(bucket.stage_sql("lake", store.endpoint))
        create(connection, count=2000, retention="3 days")
        connection.execute("SELECT flake.set_options('t', encrypted => true)")
    server.run("pg_dump", "-Fc", "-tt", "-ft.dump", "postgres")
    server.run("createdb", "restored")
    with server.connect("restored") as restored:
        restored.execute("CREATE EXTENSION flake")
        server.run("pg_restore", "--single-transaction", "-drestored", "t.dump")
        options = value(restored, "SELECT options FROM flake.tables")
        assert options == {"encrypted": True, "retention": "3 days"}
        assert value(restored, "SELECT bool_and(key_id IS NOT NULL) FROM flake.partition_catalog")
        assert_sound(restored, 2000)
    assert 'is left without the option "storage"' in server.log.read_text()


def test_undrop_after_the_stage_is_renamed(db):
    create(db, retention="3 days")
    db.execute("DROP TABLE t")
    db.execute("ALTER SERVER lake RENAME TO pond")
    db.execute("SELECT flake.undrop_table('t')")
    assert value(db, "SELECT options FROM flake.tables") == {"retention": "3 days"}
    assert places(db) == {"pond"}
    assert_sound(db, 5000)


@pytest.mark.parametrize("columns", ["stage, salt", "stage, salt, salt + 1 AS server"])
def test_catalog_of_another_build_is_refused(db, columns):
    create(db, count=1000)
    with fails("55000", "does not match its library"), db.transaction():
        db.execute("ALTER MATERIALIZED VIEW flake.stage_catalog RENAME TO old")
        db.execute(
            f"CREATE MATERIALIZED VIEW flake.stage_catalog AS SELECT {columns} FROM flake.old"
        )
        fill(db, 1001, 2000)
    assert_sound(db, 1000)


def test_stage_cannot_be_dropped_into_loss(db):
    create(db)
    with fails("2BP01", 'table "t" is stored in it'):
        db.execute("DROP SERVER lake CASCADE")
    db.execute("DROP TABLE t")
    with fails("2BP01", "holds partitions"):
        db.execute("DROP SERVER lake CASCADE")
    db.execute("SELECT flake.undrop_table('t')")
    assert places(db) == {"lake"}
    assert_sound(db, 5000)
    store_in(db, "local")
    purge(db, "t")
    db.execute("VACUUM t")
    db.execute("DROP SERVER lake CASCADE")
    assert_sound(db, 5000)


def test_stage_is_kept_for_uncommitted_rows(db, server):
    db.execute("CREATE TABLE t (id int, note text) USING flake; SET flake.default_storage = lake")
    db.execute("SET flake.partition_rows = 1000")
    repoint = "ALTER SERVER lake OPTIONS (SET url 's3://elsewhere/')"
    with fails("2BP01"), db.transaction(), server.connect(db.info.dbname) as other:
        fill(db, 1, 1000)
        assert value(db, "SELECT count(note) FROM t") == 1000
        other.execute("SET lock_timeout = 10")
        for command in ["DROP SERVER lake CASCADE", repoint]:
            with fails("55P03"):
                other.execute(command)
        db.execute("DROP SERVER lake CASCADE")


@pytest.mark.parametrize("is_new", [False, True])
def test_stage_that_is_rolled_back_takes_no_earlier_row(db, bucket, proxy, is_new):
    create(db, count=0)
    with db.transaction():
        fill(db, 1, 500)
        with db.transaction(force_rollback=True):
            if is_new:
                db.execute(bucket.stage_sql("pond", proxy.endpoint, "other/"))
                store_in(db, "pond")
            else:
                db.execute(f"ALTER SERVER lake OPTIONS (SET url 's3://{bucket.name}/other/')")
            fill(db, 501, 2000)
    assert_sound(db, 500)
    assert clean(db) == 0


def test_encrypted_table_moves(new_server, bucket, store):
    with new_server(f"flake.root_key_command = 'echo {'5a' * 32}'").connect() as connection:
        connection.execute(bucket.stage_sql("lake", store.endpoint))
        create(connection, storage="local", count=0)
        connection.execute("INSERT INTO t SELECT g, 'a secret' FROM generate_series(1, 2000) g")
        connection.execute("SELECT flake.set_options('t', storage => 'lake', encrypted => true)")
        assert [b"secret" in bucket.get(key) for key in stored(bucket)] == [False, False]
        for storage in ["local", "lake"]:
            store_in(connection, storage)
            assert places(connection) == {storage}
            assert_sound(connection, 2000)


def test_extension_can_be_dropped(db):
    create(db)
    db.execute("DROP EXTENSION flake CASCADE")
    assert not rows(db, "SELECT FROM pg_foreign_server")


def test_stage_is_renamed_and_repointed(db, bucket):
    create(db)
    db.execute("ALTER SERVER lake RENAME TO pond")
    assert value(db, "SELECT options FROM flake.tables") == {"storage": "pond"}
    fill(db, 5001, 6000)
    assert places(db) == {"pond"}
    with fails("42939"):
        db.execute("ALTER SERVER pond RENAME TO local")

    repoint = f"ALTER SERVER pond OPTIONS (SET url 's3://{bucket.name}/new/')"
    for key in stored(bucket):
        with fails("2BP01", "lacks its partitions"):
            db.execute(repoint)
        bucket.put(f"new/{key}", bucket.get(key))
    db.execute(repoint)
    for key in stored(bucket):
        bucket.delete(key)
    assert_sound(db, 6000)


@pytest.mark.parametrize("harm", ["missing", "short", "flipped", "swapped"])
def test_damaged_object_is_an_error(db, bucket, harm):
    create(db)
    key, other = list(named(db))[:2]
    data = bucket.get(key)
    if harm == "missing":
        bucket.delete(key)
    elif harm == "short":
        bucket.put(key, data[: len(data) // 2])
    elif harm == "flipped":
        middle = len(data) // 2
        bucket.put(key, data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])
    else:
        bucket.put(key, bucket.get(other).ljust(len(data)))
    for query in ["SELECT * FROM t", "SELECT flake.set_options('t', storage => 'local')"]:
        with fails("XX001", 'table "t"'):
            rows(db, query)
    damaged = value(db, "SELECT partition FROM flake.partitions WHERE object = %s", key)
    assert value(db, "SELECT partition FROM flake.check_table('t')") == damaged
    db.execute("DROP TABLE t")


def test_outage_loses_no_row(db, bucket, proxy):
    create(db)
    denial = refusal(403, "AccessDenied")
    proxy.inject(denial, PUT_PARTITION, after=2)
    with pytest.raises(psycopg.Error, match='stage "lake"'):
        fill(db, 5001, 9000)
    proxy.heal()
    assert_sound(db, 5000)

    # The failed partition has rows of an earlier statement, so it is sent again.
    with db.transaction():
        fill(db, 5001, 5500)
        proxy.inject(denial, PUT_PARTITION)
        with pytest.raises(psycopg.Error, match='stage "lake"'), db.transaction():
            fill(db, 5501, 6500)
            rows(db, "SELECT * FROM t")
        proxy.heal()
    assert_sound(db, 5500)
    clean(db)
    assert stored(bucket) == named(db)


def test_failed_uploads_go_with_their_rows(db, bucket, proxy):
    create(db, count=0)
    db.execute(bucket.stage_sql("pond", proxy.endpoint, "other/"))
    db.execute("CREATE TABLE u (id int) USING flake")
    store_in(db, "pond", "u")
    proxy.inject(refusal(403, "AccessDenied"), "^PUT .*other/")
    with db.transaction():
        with pytest.raises(psycopg.Error, match='stage "pond"'), db.transaction():
            db.execute("INSERT INTO u SELECT generate_series(1, 20000)")
        fill(db, 1, 20000)
    assert_sound(db, 20000)
