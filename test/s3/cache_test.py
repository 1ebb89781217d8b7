"""The disk cache, and reading ahead of scans."""

import fcntl
import os
import random
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from helpers import fails, rows, value
from rig.postgres import wait_for
from rig.proxy import pass_on, server_error, stall

DIRECTORY = "pgsql_tmp_flake_cache"
SECTOR = 4096
PARTITIONS = 24
PARTITION_ROWS = 8192
SUMS = "SELECT count(*), sum(a), sum(b), max(note) FROM {}"
WORKERS = """
    SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""


def prepare(connection):
    connection.execute("LOAD 'flake'; SET flake.engine = force")
    connection.execute("SET max_parallel_workers_per_gather = 0")
    return connection


def fill(db, table="t", partitions=PARTITIONS, partition_rows=PARTITION_ROWS):
    """A chunk of "a", "spare" or "b" has 8 bytes a row. The twin is a heap table."""
    db.execute(f"""
        SET flake.partition_rows = {partition_rows};
        CREATE TABLE {table}_twin AS SELECT i AS id, hashint8extended(i, 1) AS a,
            hashint8extended(i, 2) AS spare, hashint8extended(i, 3) AS b, 'n' || i % 7 AS note
            FROM generate_series(0, {partitions * partition_rows - 1}) i;
        CREATE TABLE {table} (LIKE {table}_twin) USING flake;
        SELECT flake.set_options('{table}', storage => 'lake')""")
    db.execute(f"INSERT INTO {table} TABLE {table}_twin")


def agrees(connection, query=SUMS, table="t"):
    assert rows(connection, query.format(table)) == rows(connection, query.format(f"{table}_twin"))


def stats(connection):
    cursor = connection.cursor(row_factory=namedtuple_row)
    return cursor.execute("TABLE flake.cache_stats").fetchone()


def configure(connection, name, setting):
    connection.execute(f"ALTER SYSTEM SET flake.{name} = '{setting}'")
    connection.execute("SELECT pg_reload_conf()")
    wait_for(lambda: value(connection, f"SHOW flake.{name}") == str(setting))


def chunk_bytes(db, *columns):
    query = "SELECT sum(bytes) FROM flake.column_chunks WHERE column_name = ANY (%s)"
    return int(value(db, query, list(columns)))


class Traffic:
    """The GETs that a block of a test has made."""

    def __init__(self, proxy):
        self.proxy = proxy

    def __enter__(self):
        self.start = len(self.proxy.requests("^GET"))
        return self

    def __exit__(self, *error):
        made = self.proxy.requests("^GET")[self.start :]
        ranges = [list(map(int, re.findall(r"\d+", each.headers["range"]))) for each in made]
        self.requests = len(made)
        self.bytes = sum(last + 1 - first for first, last in ranges)
        self.objects = len({each.target for each in made})


def traffic(proxy, connection, query=SUMS, table="t"):
    with Traffic(proxy) as made:
        agrees(connection, query, table)
    return made


def empty_traffic(proxy, connection, query=SUMS):
    """Of the scan alone: the connection has drawn the planner's sample before."""
    connection.execute(f"EXPLAIN {query.format('t')}")
    connection.execute("SELECT flake.clear_cache()")
    return traffic(proxy, connection, query)


def hold_until_many(proxy, objects, pattern="^GET", after=0):
    """Answers none but the first few until requests for so many objects wait at once."""
    waiting = set()
    are_many = threading.Event()

    def hold(exchange):
        waiting.add(exchange.request.target)
        if len(waiting) >= objects:
            are_many.set()
        if not are_many.wait(30):
            proxy.heal()
        waiting.discard(exchange.request.target)
        pass_on(exchange)

    proxy.inject(hold, pattern, after=after)
    return are_many


@pytest.fixture
def db(db):
    prepare(db).execute("SELECT flake.clear_cache()")
    yield db
    db.execute("ALTER SYSTEM RESET ALL")
    db.execute("SELECT pg_reload_conf()")
    wait_for(lambda: value(db, "SHOW flake.cache_size") == "10GB")


@pytest.fixture
def connect(db, server):
    made = []

    def another():
        made.append(prepare(server.connect(db.info.dbname)))
        return made[-1]

    yield another
    for each in made:
        each.close()


def pieces(server):
    return sorted((server.data / DIRECTORY).glob("pgsql_tmp_flake-piece-*"))


def disk_bytes(server):
    return sum(path.stat().st_blocks * 512 for path in pieces(server))


def test_a_scan_fetches_its_columns_once(db, proxy, connect):
    fill(db)
    before = stats(db)
    assert before.bytes == 0, "a load does not write through"
    cold = traffic(proxy, db, "SELECT sum(id), sum(a) FROM {}")
    assert chunk_bytes(db, "a") < cold.bytes < 1.2 * chunk_bytes(db, "id", "a")
    assert cold.requests == PARTITIONS, "neighbours share a request"
    after = stats(db)
    assert after.requests - before.requests == cold.requests
    assert after.bytes_fetched - before.bytes_fetched == cold.bytes
    assert after.misses > before.misses
    assert after.bytes == cold.bytes + PARTITIONS * SECTOR

    other = connect()
    other.execute(WORKERS)
    assert traffic(proxy, other, "SELECT sum(a) FROM {}").requests == 0
    assert stats(db).misses == after.misses
    assert stats(db).hits >= after.hits + PARTITIONS

    plan = value(other, "EXPLAIN (ANALYZE, FORMAT JSON) SELECT sum(a) FROM t")[0]["Plan"]
    assert plan["Object Requests"] == 0
    with Traffic(proxy) as more:
        plan = value(other, "EXPLAIN (ANALYZE, FORMAT JSON) SELECT sum(a), sum(b) FROM t")[0][
            "Plan"
        ]
    assert (plan["Object Requests"], plan["Object Bytes Fetched"]) == (more.requests, more.bytes)
    assert more.bytes < 1.3 * chunk_bytes(db, "b")


def test_what_is_skipped_is_hardly_fetched(db, proxy):
    fill(db, partition_rows=4096)
    db.execute("CREATE TABLE keys USING flake AS SELECT generate_series(70000, 70999) AS id")
    for query, most_objects in [
        ("SELECT sum(a) FROM {} WHERE id BETWEEN 5000 AND 10000", 2),
        ("SELECT * FROM {} LIMIT 5", 1),
        ("SELECT * FROM {} ORDER BY id DESC LIMIT 5", 1),
        ("SELECT sum(a) FROM {} JOIN keys USING (id)", 1),
        # Last, since the requests that it abandons may arrive late.
        ("SELECT sum(a) FROM (SELECT a FROM {} LIMIT 5000) some_rows", 8),
    ]:
        assert 0 < empty_traffic(proxy, db, query).objects <= most_objects, query


def test_bloom_filters_are_searched_side_by_side(db, proxy):
    fill(db, partitions=10, partition_rows=16384)
    query = f"SELECT id FROM {{}} WHERE a = {value(db, 'SELECT a FROM t_twin WHERE id = 100000')}"
    assert empty_traffic(proxy, db, query).bytes < chunk_bytes(db, "a") / 2
    db.execute("SELECT flake.clear_cache()")
    are_many = hold_until_many(proxy, 10)
    agrees(db, query)
    assert are_many.is_set()


def test_columns_that_few_rows_need_are_not_fetched_throughout(db, proxy):
    db.execute("""
        SET flake.partition_rows = 512;
        CREATE TABLE t_twin AS SELECT i AS id,
            (SELECT string_agg(sha512(int8send(i * 8::int8 + n)), '') FROM generate_series(0, 7) n)
            FROM generate_series(0, 40 * 1024) i;
        CREATE TABLE t (LIKE t_twin) USING flake;
        SELECT flake.set_options('t', storage => 'lake')""")
    db.execute("INSERT INTO t TABLE t_twin")
    rare = empty_traffic(proxy, db, "SELECT max(md5(string_agg)) FROM {} WHERE id % 40000 = 39999")
    assert rare.bytes < chunk_bytes(db, "string_agg") / 2


def test_many_partitions_are_in_flight(db, proxy, connect):
    fill(db, partition_rows=4096)
    needle = value(db, "SELECT a FROM t_twin WHERE id = 50000")

    def overlaps(statement, connection=db, after=0):
        db.execute("SELECT flake.clear_cache()")
        are_many = hold_until_many(proxy, 8, after=after)
        connection.execute(statement)
        proxy.heal()
        assert are_many.is_set(), statement

    overlaps(SUMS.format("t"))
    overlaps("EXPLAIN SELECT * FROM t JOIN t u USING (a) WHERE t.b % 3 = 0")
    workers = connect()
    workers.execute(WORKERS + "; SET parallel_leader_participation = off")
    overlaps(SUMS.format("t"), workers)
    agrees(workers)
    overlaps("CREATE INDEX ON t (a)")
    assert traffic(proxy, db, f"SELECT * FROM {{}} WHERE a = {needle}").objects <= 1

    # A scan that may stop at any row widens its window as it goes on.
    by_rows = connect()
    by_rows.execute("SET flake.engine = off")
    db.execute("SELECT flake.clear_cache()")
    overlaps("SELECT sum(a) FROM t", by_rows, after=14)

    configure(db, "cache_size", 0)
    overlaps(SUMS.format("t"))
    workers = connect()
    workers.execute(WORKERS)
    shared = traffic(proxy, workers)
    assert shared.bytes < 2 * chunk_bytes(db, "id", "a", "b", "note")
    assert stats(db).bytes == 0


def test_documents_are_fetched_by_path(db, proxy):
    db.execute("""
        SET flake.partition_rows = 4096;
        CREATE TABLE t_twin AS SELECT jsonb_build_object('n', i % 1000, 'long', md5(i::text),
            'inner', jsonb_build_object('x', i % 10)) AS doc FROM generate_series(1, 12 * 4096) i;
        CREATE TABLE t (LIKE t_twin) USING flake;
        SELECT flake.set_options('t', storage => 'lake')""")
    db.execute("INSERT INTO t TABLE t_twin")
    everything = value(db, "SELECT sum(bytes) FROM flake.partitions")
    for query in [
        "SELECT sum((doc ->> 'n')::int) FROM {}",
        "SELECT count(DISTINCT doc -> 'inner') FROM {}",
        """SELECT count(*) FROM {} WHERE doc @> '{{"inner": {{"x": 3}}}}'""",
    ]:
        made = empty_traffic(proxy, db, query)
        assert made.bytes < everything / 2, query
        assert made.requests <= 3 * 12, query
    assert empty_traffic(proxy, db, "SELECT max(doc::text) FROM {}").requests <= 3 * 12


def test_sealed_bytes_are_fetched_ahead_and_stay_sealed(db, proxy, server):
    db.execute(f"""
        SET flake.root_key_command = 'printf %064d 7';
        SET flake.partition_rows = {PARTITION_ROWS};
        CREATE TABLE t_twin AS SELECT hashint8extended(i, 1) AS spare, hashint8extended(i, 2) AS a,
            'confidential' AS note FROM generate_series(1, {10 * PARTITION_ROWS}) i;
        CREATE TABLE t (LIKE t_twin) USING flake;
        CREATE TABLE plain (LIKE t_twin) USING flake;
        CREATE VIEW plain_twin AS TABLE t_twin;
        SELECT flake.set_options('t', storage => 'lake', encrypted => true);
        SELECT flake.set_options('plain', storage => 'lake')""")
    db.execute("INSERT INTO t TABLE t_twin; INSERT INTO plain TABLE t_twin")
    query = "SELECT sum(a), max(upper(note)) FROM {}"

    def is_readable():
        return any(b"confidential" in path.read_bytes() for path in pieces(server))

    are_many = hold_until_many(proxy, 8)
    cold = empty_traffic(proxy, db, query)
    assert are_many.is_set()
    assert cold.requests <= 2 * 10, "one for the header and one for the chunks"
    size = value(db, "SELECT active_bytes FROM flake.tables WHERE relation = 't'::regclass")
    assert cold.bytes < 0.8 * int(size)
    assert traffic(proxy, db, query).requests == 0
    assert not is_readable()
    agrees(db, query, "plain")
    assert is_readable()


def test_processes_share_a_fetch_but_do_not_depend_on_it(db, proxy, connect):
    fill(db, partitions=6)
    alone = empty_traffic(proxy, db)
    readers = [connect() for _ in range(3)]
    for reader in readers:
        reader.execute(f"EXPLAIN {SUMS.format('t')}")

    # Nothing is answered until all three wait.
    def all_wait():
        query = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND pid = ANY (%s)"
        return value(db, query, [reader.info.backend_pid for reader in readers]) == len(readers)

    go = threading.Event()
    proxy.inject(lambda exchange: (go.wait(), pass_on(exchange)))
    db.execute("SELECT flake.clear_cache()")
    with Traffic(proxy) as together, ThreadPoolExecutor() as pool:
        scans = [pool.submit(agrees, reader) for reader in readers]
        wait_for(all_wait)
        go.set()
        for scan in scans:
            scan.result()
    assert together.bytes < 1.5 * alone.bytes

    # The pledges of a process that stands still lapse.
    proxy.heal()
    db.execute("SELECT flake.clear_cache()")
    rule = proxy.inject(stall, times=1)
    with ThreadPoolExecutor() as pool:
        scan = pool.submit(agrees, readers[0])
        assert rule.fired.wait(60)
        os.kill(readers[0].info.backend_pid, signal.SIGSTOP)
        try:
            agrees(readers[1])
        finally:
            os.kill(readers[0].info.backend_pid, signal.SIGCONT)
            proxy.heal()
        scan.result()


def test_the_least_recently_used_goes_first(db, proxy, server):
    for table in "xyz":
        fill(db, table, partitions=4)
    agrees(db, table="x")
    limit = stats(db).bytes * 5 // 2 // 8192 * 8
    configure(db, "cache_size", f"{limit}kB")
    stranger = server.data / DIRECTORY / "notes.txt"
    stranger.write_text("not the cache's")
    evictions = stats(db).evictions

    # Files have the times of a coarse clock.
    for table in "yxz":
        db.execute("SELECT pg_sleep(0.03)")
        agrees(db, table=table)
    assert stats(db).evictions > evictions
    assert stats(db).bytes == disk_bytes(server)
    assert stats(db).bytes <= limit * 1024
    assert traffic(proxy, db, table="x").requests == 0
    assert traffic(proxy, db, table="z").requests == 0
    assert traffic(proxy, db, table="y").requests > 0

    # The lock is what an evicting process holds. Others neither wait for it nor go over the size.
    directory = os.open(server.data / DIRECTORY, os.O_RDONLY)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)
        for table in "xyz":
            agrees(db, "SELECT sum(a), sum(spare), sum(b) FROM {}", table)
        assert 0 < disk_bytes(server) <= limit * 1024
    finally:
        os.close(directory)

    for size in ["200kB", "8kB", 0]:
        configure(db, "cache_size", size)
        agrees(db, table="x")
        assert stats(db).bytes <= value(db, "SELECT pg_size_bytes(%s)", str(size))
    assert not pieces(server)
    stranger.unlink()


def flip(path, offset):
    with path.open("r+b") as file:
        [byte] = os.pread(file.fileno(), 1, offset) or b"\0"
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset)


DAMAGES = {
    "delete": lambda path, other: path.unlink(),
    "empty": lambda path, other: os.truncate(path, 0),
    "cut": lambda path, other: os.truncate(path, path.stat().st_size - 100),
    "cut short": lambda path, other: os.truncate(path, 3 * SECTOR),
    "flip a value": lambda path, other: flip(path, 3 * SECTOR),
    "flip a checksum": lambda path, other: flip(path, 8),
    "overwrite": lambda path, other: path.write_bytes(random.randbytes(path.stat().st_size)),
    "mix up": lambda path, other: path.write_bytes(other),
}


def test_damage_costs_only_time(db, proxy, server, connect):
    fill(db, partitions=4)
    agrees(db)
    damaged = stats(db).damaged
    for name, damage in DAMAGES.items():
        damage(pieces(server)[0], pieces(server)[1].read_bytes())
        assert traffic(proxy, db).objects == 1, name
        traffic(proxy, db)
        assert traffic(proxy, db).requests == 0, name
    assert stats(db).damaged >= damaged + 4

    # From the disk, with io_uring and without.
    for setting in "on", "off":
        db.execute(f"SET flake.enable_io_uring = {setting}")
        flip(pieces(server)[0], 3 * SECTOR)
        for path in pieces(server):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert traffic(proxy, db).objects == 1

    is_done = threading.Event()

    def keep_damaging():
        while not is_done.wait(0.002):
            with suppress(OSError, IndexError):
                found = pieces(server)
                damage = random.choice(list(DAMAGES.values()))
                damage(random.choice(found), found[0].read_bytes())
                if random.random() < 0.1:
                    shutil.rmtree(server.data / DIRECTORY)

    workers = connect()
    workers.execute(WORKERS)
    with ThreadPoolExecutor() as pool:
        vandal = pool.submit(keep_damaging)
        try:
            for connection in [db, workers] * 5:
                agrees(connection)
        finally:
            is_done.set()
        vandal.result()


def test_a_cache_that_cannot_be_written_costs_only_time(db, proxy, server, connect):
    fill(db, partitions=4)
    failed = stats(db).failed_writes
    cramped = connect()
    server.run("prlimit", f"--pid={cramped.info.backend_pid}", f"--fsize={5 * SECTOR + 1}")
    assert traffic(proxy, cramped).requests > 0
    assert stats(db).failed_writes > failed
    db.execute("SELECT flake.clear_cache()")

    failed = stats(db).failed_writes
    configure(db, "cache_directory", "PG_VERSION/cache")
    assert traffic(proxy, db).bytes < 1.5 * chunk_bytes(db, "a", "b", "note")
    assert stats(db).failed_writes > failed

    configure(db, "cache_directory", "pgsql_tmp_other/cache")
    db.execute("SELECT flake.clear_cache()")
    agrees(db)
    assert traffic(proxy, db).requests == 0
    assert len(list((server.data / "pgsql_tmp_other/cache").iterdir())) == 4
    with fails("22023", "The path must have"):
        db.execute("ALTER SYSTEM SET flake.cache_directory = ''")


def test_a_bad_object_is_an_error_only_for_its_readers(db, proxy, bucket, connect):
    fill(db, partitions=4)
    key = max(bucket.sizes(), key=bucket.sizes().get)
    original = bucket.get(key)
    middle = len(original) // 6
    bucket.put(key, original[:middle] + bytes([original[middle] ^ 1]) + original[middle + 1 :])
    with fails("XX001"):
        agrees(db)
    bucket.put(key, original)
    agrees(db)

    # A check goes to the bucket, whatever is cached.
    bucket.delete(key)
    agrees(db)
    assert "missing" in value(db, "SELECT problem FROM flake.check_table('t')")
    bucket.put(key, original[:middle])
    with fails("XX001", "too short"):
        agrees(db)
    bucket.put(key, original)

    # What was fetched in advance for a cursor fails while another query runs.
    fill(db, "u", partitions=2)
    reader = connect()
    reader.execute("SET flake.s3_retries = 0; SELECT flake.clear_cache()")
    with Traffic(proxy):
        reader.execute("SELECT a FROM t WHERE id = %s", [3 * PARTITION_ROWS])
    last = re.escape(proxy.requests("^GET")[-1].target)
    reader.execute("SELECT flake.clear_cache()")
    rule = proxy.inject(server_error, last)
    with reader.transaction():
        reader.execute("DECLARE few CURSOR FOR SELECT id, a FROM t")
        reader.execute(f"MOVE {PARTITION_ROWS + 1} IN few")
        assert rule.fired.wait(60)
        agrees(reader, table="u")
        proxy.heal()
        assert rows(reader, "FETCH ALL few") == rows(
            db, f"SELECT id, a FROM t_twin OFFSET {PARTITION_ROWS + 1}"
        )

    proxy.inject(server_error)
    reader.execute("SELECT flake.clear_cache()")
    with pytest.raises(psycopg.Error, match=r'(?s)stage "lake".*InternalError'):
        agrees(reader)
    proxy.heal()
    rule = proxy.inject(stall)
    with ThreadPoolExecutor() as pool:
        scan = pool.submit(agrees, reader)
        assert rule.fired.wait(60)
        reader.cancel()
        with fails("57014"):
            scan.result()
    proxy.heal()
    agrees(reader)


@pytest.mark.parametrize("engine", ["force", "off"])
def test_scans_that_are_abandoned_leave_others_alone(db, proxy, connect, engine):
    """Their downloads are in flight, while other scans miss the same objects."""
    fill(db, partitions=8, partition_rows=4096)
    reader = connect()
    reader.execute(f"SET flake.engine = {engine}; {WORKERS}")
    proxy.delay = 0.005
    failing = "SELECT a / (id - 9000), b FROM t"
    with reader.transaction():
        reader.execute("DECLARE idle CURSOR FOR SELECT id, a, b FROM t")
        reader.execute(f"DECLARE failed CURSOR FOR {failing}")
        fetched = []
        for statement in ["FETCH ALL failed", failing, f"SELECT count(q) FROM ({failing}) q"]:
            db.execute("SELECT flake.clear_cache()")
            fetched += rows(reader, "FETCH 5000 idle")
            with fails("22012"), reader.transaction():
                reader.execute("DECLARE inner_one CURSOR FOR SELECT spare FROM t")
                reader.execute("MOVE 9000 inner_one")
                reader.execute(statement)
            db.execute("SELECT flake.clear_cache()")
            agrees(reader, SUMS + " WHERE EXISTS (SELECT FROM t WHERE id > 9000 AND spare > 0)")
        fetched += rows(reader, "FETCH ALL idle")
    assert fetched == rows(db, "SELECT id, a, b FROM t_twin ORDER BY id")


def test_who_may_see_and_empty_it(db):
    db.execute("CREATE ROLE cache_user; SET ROLE cache_user")
    assert stats(db).bytes == 0
    with fails("42501"):
        db.execute("SELECT flake.clear_cache()")
    with fails("42501"):
        db.execute("SHOW flake.cache_directory")
    with fails("55P02"):
        db.execute("SET flake.cache_size = 0")
    db.execute("RESET ROLE; DROP ROLE cache_user")


def test_restarts_standbys_and_copies(new_server, bucket, proxy):
    primary = new_server("wal_log_hints = on", "wal_keep_size = 256MB")
    with prepare(primary.connect()) as db:
        db.execute(bucket.stage_sql("lake", proxy.endpoint))
        fill(db, partitions=4)
        agrees(db, "SELECT sum(a) FROM {}")

        # It dies with one object stored and another on its way.
        rule = proxy.inject(stall, after=1)
        with ThreadPoolExecutor() as pool:
            scan = pool.submit(agrees, db)
            assert rule.fired.wait(60)
            os.kill(db.info.backend_pid, signal.SIGKILL)
            with pytest.raises(psycopg.OperationalError):
                scan.result()
    proxy.heal()
    primary.stop("immediate")
    primary.start()
    with prepare(primary.connect()) as db:
        assert stats(db).bytes > 0
        assert traffic(proxy, db, "SELECT sum(a) FROM {}").requests == 0
        agrees(db)

    standby = new_server(copy_of=primary, is_standby=True)
    assert not (standby.data / DIRECTORY).exists()
    with prepare(standby.connect()) as db:
        assert traffic(proxy, db).requests > 0
        assert traffic(proxy, db).requests == 0

    # Both go on from the same store and row numbers, with other rows.
    with primary.connect("template1") as admin:
        admin.execute("CREATE DATABASE copied TEMPLATE postgres")
    standby.promote()
    with standby.connect() as db:
        configure(prepare(db), "cache_directory", primary.data / DIRECTORY)
    places = [primary.connect(), primary.connect("copied"), standby.connect()]
    for number, db in enumerate(map(prepare, places)):
        more = f"SELECT id, a / {number + 2}, spare, b, note FROM t_twin WHERE id < 5000"
        db.execute(f"INSERT INTO t {more}; INSERT INTO t_twin {more}")
    for db in places * 2:
        agrees(db)
    places[-1].execute("CHECKPOINT")
    for db in places:
        db.close()

    # Files that come and go meanwhile would make it fail.
    primary.stop()
    source = f"--source-server=host={standby.directory}"
    plan = primary.run("sh", "-c", f"pg_rewind -Ddata '{source}' --dry-run --debug 2>&1")
    assert pieces(standby)
    assert "(COPY)" in plan
    assert not re.search(r"flake-piece-.*\(COPY", plan)
