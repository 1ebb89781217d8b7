"""Listing, loading and unloading files in an s3:// stage."""

import gzip
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from helpers import fails, rows, value
from rig.postgres import wait_for
from rig.proxy import pass_on, refusal, server_error, stall

MB = 1024 * 1024
ROWS = "SELECT i, md5(i::text) AS hash FROM generate_series(1, 3000) i"
WIDE = "SELECT i, repeat(md5(i::text), 4000) AS wide FROM generate_series(1, {}) i"


def names(db, location, pattern=None):
    return [
        name for (name,) in rows(db, "SELECT file FROM flake.list_files(%s, %s)", location, pattern)
    ]


def wide_csv(megabytes):
    return b"i,wide\n" + b"".join(b"%d,%s\n" % (i, b"x" * 4090) for i in range(256 * megabytes))


def test_a_location_is_a_file_a_directory_or_a_prefix(db, bucket):
    for key in [
        "a.csv",
        "a.csv.bak",
        "ab/1.csv",
        "ab/.2.csv",
        "ab/.tmp/3.csv",
        "ab/c/4.csv",
        "abc.csv",
    ]:
        bucket.put(key, b"x\n1\n")
    bucket.put("ab/empty/", b"")
    below = ["@lake/ab/1.csv", "@lake/ab/c/4.csv"]
    assert names(db, "@lake") == ["@lake/a.csv", "@lake/a.csv.bak", *below, "@lake/abc.csv"]
    assert names(db, "@lake/a") == names(db, "@lake")
    assert names(db, "@lake/a.csv") == ["@lake/a.csv"]
    assert names(db, "@lake/ab") == names(db, "@lake/./ab//") == below
    assert names(db, "@lake/ab/", "^c/") == below[1:]
    assert names(db, "@lake/ab/.2.csv") == ["@lake/ab/.2.csv"]
    assert names(db, "@lake/none") == names(db, "@lake/a/") == []
    assert rows(
        db,
        "SELECT bytes, now() - modified_at < '1 hour' FROM flake.list_files('@lake/abc.csv')",
    ) == [(4, True)]


def test_a_path_stays_in_the_prefix(db, bucket, proxy):
    for key in ["in/a.csv", "inner/b.csv", "secret.csv"]:
        bucket.put(key, b"x\n1\n")
    db.execute(bucket.stage_sql("part", proxy.endpoint, "in"))
    assert names(db, "@part") == ["@part/a.csv"]
    assert names(db, "@part/%2e%2e/secret.csv") == []
    with fails("42501", "could leave its stage"):
        names(db, "@part/../secret.csv")
    with fails("42602", "invalid key"):
        db.execute(r"SELECT flake.unload('SELECT 1', '@part/..\x.csv', 'csv')")
    with fails("42622", "at most 1024 bytes"):
        names(db, "@part/" + "k" * 1022)
    db.execute("SELECT flake.unload('SELECT 1', '@part/%2e%2e/x?y#z.csv', 'csv')")
    assert bucket.keys("in/") == ["in/%2e%2e/x?y#z.csv", "in/a.csv"]


def test_keys_of_all_characters(db, bucket):
    keys = ["a b+c.csv", "d%20e&f=g.csv", "h~*'()!$,;:@[].csv", 'ü/日本<">.csv', "tab\t.csv"]
    for key in keys:
        db.execute(
            "SELECT flake.unload(format('SELECT %%L AS k', %s::text), %s, 'csv')",
            (key, f"@lake/{key}"),
        )
    assert sorted(bucket.keys()) == sorted(keys)
    for key in keys:
        assert rows(
            db,
            "SELECT doc->>'k', file FROM flake.read_files(%s, options => %s)",
            f"@lake/{key[:2]}",
            '{"header": true, "delimiter": ","}',
        ) == [(key, f"@lake/{key}")]


def test_a_listing_has_pages(db, bucket, store, proxy):
    keys = [f"many/{number:02} +=.csv" for number in range(7)]
    for key in keys:
        bucket.put(key, b"")

    def three_keys(exchange):
        """Its query was signed, so this lists anew."""
        query = dict(re.findall(r"([\w-]+)=([^&]*)", exchange.request.target))
        assert query["max-keys"] == "1000"
        reply = exchange.forward() if "continuation-token" not in query else first[0]
        first.append(reply)
        start = int(query.get("continuation-token", "0 +/=").removesuffix(" +/="))
        objects = re.findall(rb"<Contents>.*?</Contents>", reply.body)[start : start + 3]
        more = (
            b"<IsTruncated>true</IsTruncated><NextContinuationToken>%d +/=</NextContinuationToken>"
        )
        page = b"".join(objects) + (more % (start + 3) if start < 6 else b"")
        body = b"<ListBucketResult>%s<EncodingType>url</EncodingType></ListBucketResult>" % page
        exchange.send(type(reply)(200, body))

    first = []
    proxy.inject(three_keys, "list-type")
    assert names(db, "@lake/many/") == [f"@lake/{key}" for key in keys]
    assert len(proxy.log) == 3


def test_the_store_accepts_its_own_token(db, bucket, proxy):
    """Looking for a first file passes markers of folders, ten to a page."""
    for number in range(12):
        bucket.put(f"d/{number:02} +/", b"")
    bucket.put("d/z.csv", b"")
    assert names(db, "@lake/d") == ["@lake/d/z.csv"]
    assert proxy.requests("continuation-token")


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_round_trip(db, kind):
    options = '{"max_file_bytes": 40000}'
    written = rows(
        db, "SELECT file FROM flake.unload(%s, '@lake/out/', %s, %s)", ROWS, kind, options
    )
    assert names(db, "@lake/out") == [name for (name,) in written]
    assert sorted(rows(db, "SELECT name FROM flake.infer_schema('@lake/out/')")) == [
        ("hash",),
        ("i",),
    ]
    db.execute("SELECT flake.import_files('t', '@lake/out/')")
    assert rows(db, "SELECT i, hash FROM t ORDER BY i") == rows(db, ROWS)
    assert value(db, "SELECT count(*) FROM flake.read_files('@lake/out/')") == 3000


def test_a_file_is_loaded_once_and_fetched_once(db, bucket, proxy):
    def load(location):
        proxy.log.clear()
        return rows(db, "SELECT status FROM flake.copy_into('t', %s)", location)

    db.execute(
        "CREATE TABLE t (x int) USING flake;" + bucket.stage_sql("part", proxy.endpoint, "in/")
    )
    data = gzip.compress(b"x\n1\n2\n")
    bucket.put("in/a.csv.gz", data)
    assert load("@lake/in/") == [("loaded",)]
    assert len(proxy.requests("a.csv.gz")) == 1
    bucket.put("in/a.csv.gz", data)
    assert load("@lake/in/") == load("@part") == [("skipped",)]
    assert not proxy.requests("a.csv.gz")
    bucket.put("in/a.csv.gz", gzip.compress(b"x\n3\n4\n"))
    assert load("@part") == [("loaded",)]
    assert value(db, "SELECT sum(x) FROM t") == 10


def test_reading_ahead(db, bucket, proxy):
    """The reply for the sixth block waits for the request for the ninth."""

    def hold_sixth(exchange):
        block = int(re.search(r"\d+", exchange.request.headers["range"])[0]) // MB
        if block == 8:
            ninth.set()
        if block == 5:
            met.append(ninth.wait(60))
        pass_on(exchange)

    ninth, met = threading.Event(), []
    bucket.put("big.csv", wide_csv(10))
    proxy.inject(hold_sixth, "GET .*big.csv$")
    db.execute(
        "CREATE TABLE t (i int, wide text) USING flake; SET max_parallel_workers_per_gather = 0"
    )
    db.execute("SET max_parallel_maintenance_workers = 0; SELECT flake.copy_into('t', '@lake/')")
    assert rows(db, "SELECT count(DISTINCT i), min(length(wide)) FROM t") == [(2560, 4090)]
    assert met == [True]
    assert sum(each.reply_bytes for each in proxy.requests("big.csv")) == bucket.sizes()["big.csv"]


def test_small_files_are_fetched_together(db, bucket, proxy):
    """The reply for the first waits for the request for the twentieth."""
    for number in range(40):
        bucket.put(f"{number:02}.csv", b"x\n%d\n" % number)
    db.execute("CREATE TABLE t (x int) USING flake; CREATE TABLE heap (x int) USING heap")
    met = []
    for query, answer in [
        ("SELECT sum((doc->>'x')::int) FROM flake.read_files('@lake/')", 780),
        ("SELECT name FROM flake.infer_schema('@lake/')", "x"),
        ("SELECT sum(rows_loaded) FROM flake.copy_into('t', '@lake/')", 40),
        ("SELECT sum(rows_loaded) FROM flake.copy_into('heap', '@lake/')", 40),
    ]:
        proxy.heal()
        later = proxy.inject(pass_on, "19.csv$").fired
        proxy.inject(
            lambda each, later=later: (met.append(later.wait(60)), pass_on(each)), "00.csv$"
        )
        assert value(db, query) == answer
    assert met == [True] * 4 and len(proxy.requests("csv$")) == 4 * 40
    assert rows(db, "TABLE t") == rows(db, "TABLE heap") == [(number,) for number in range(40)]


@pytest.mark.parametrize("method", ["flake", "heap"])
def test_a_bad_file_among_small_ones(db, bucket, proxy, method):
    for name, data in zip("abcde", [b"x\n1\n", b"x\nno\n", b"", b"x\n2\n", b"x\n4\n"], strict=True):
        bucket.put(f"{name}.csv", data)
    db.execute(f"CREATE TABLE t (x int) USING {method}")
    load = "SELECT status FROM flake.copy_into('t', '@lake/', on_error => 'skip_file')"
    proxy.inject(lambda each: (bucket.delete("e.csv"), pass_on(each)), "e.csv$")
    assert [status for (status,) in rows(db, load)] == [
        "loaded",
        "failed",
        "loaded",
        "loaded",
        "failed",
    ]
    assert value(db, "SELECT sum(x) FROM t") == 3


def test_workers_load(db, server, bucket, proxy):
    def count_readers(exchange):
        with server.connect() as observer:
            query = "SELECT pid FROM pg_stat_activity WHERE leader_pid > 0"
            wait_for(lambda: readers.update(rows(observer, query)) or readers, 20)
        pass_on(exchange)

    readers = set()
    for name in "ab":
        bucket.put(f"{name}.csv", wide_csv(9))
    proxy.inject(count_readers, "GET .*b.csv$", times=1, after=4)
    db.execute("CREATE TABLE t (i int, wide text) USING flake; SET parallel_setup_cost = 0")
    db.execute("SET min_parallel_table_scan_size = 0; SELECT flake.copy_into('t', '@lake/')")
    assert rows(db, "SELECT count(*), count(DISTINCT i) FROM t") == [(2 * 2304, 2304)]
    assert readers


def test_many_columns_of_parquet(db, proxy):
    columns = ", ".join(f"repeat(md5(random()::text), 1000) AS c{number}" for number in range(5))
    db.execute(f"CREATE TABLE source AS SELECT {columns} FROM generate_series(1, 80)")
    db.execute(
        """SELECT flake.unload('TABLE source', '@lake/p/', options => '{"compression": "none"}')"""
    )
    db.execute("SELECT flake.import_files('t', '@lake/p/')")
    assert sorted(rows(db, "TABLE t")) == sorted(rows(db, "TABLE source"))


@pytest.mark.parametrize("change", ["replaced", "deleted"])
def test_a_file_that_changes(db, bucket, proxy, change):
    def change_first(exchange):
        if change == "deleted":
            bucket.delete("big.csv")
        else:
            bucket.put("big.csv", wide_csv(3).replace(b"x", b"y"))
        pass_on(exchange)

    bucket.put("big.csv", wide_csv(3))
    db.execute("CREATE TABLE t (i int, wide text) USING flake")
    proxy.inject(change_first, "GET .*big.csv$", times=1, after=2)
    with fails("55006", f"(?s)changed while it was being read.*{change}"):
        db.execute("SELECT flake.copy_into('t', '@lake/')")
    assert value(db, "SELECT count(*) FROM t") == 0


def test_an_outage_is_no_fault_of_the_file(db, bucket, proxy):
    bucket.put("a.csv", b"x\n1\n")
    db.execute("CREATE TABLE t (x int) USING flake; SET flake.s3_retries = 0")
    for fault, sqlstate in [(server_error, "08000"), (refusal(400, "ExpiredToken"), "28000")]:
        proxy.inject(fault, "GET .*a.csv$")
        for on_error in ["continue", "skip_file"]:
            with fails(sqlstate, 'stage "lake"'):
                db.execute("SELECT flake.copy_into('t', '@lake/', on_error => %s)", (on_error,))
        proxy.heal()


def test_a_large_file_goes_in_parts(db, bucket, proxy):
    db.execute("SELECT flake.unload(%s, '@lake/big.csv', 'csv')", (WIDE.format(330),))
    with db.cursor().copy(f"COPY ({WIDE.format(330)}) TO STDOUT (FORMAT csv, HEADER)") as copy:
        assert bucket.get("big.csv") == b"".join(copy)
    assert [each.body_bytes for each in proxy.requests("partNumber=[1-5]&")] == [8 * MB] * 5


def test_a_failed_unload_leaves_nothing(db, bucket, proxy):
    query = "SELECT repeat('x', 30000), 1 / (5 - i) FROM generate_series(1, 5) i"
    with fails("22012"):
        db.execute(
            """SELECT flake.unload(%s, '@lake/', 'csv', '{"max_file_bytes": 50000}')""", (query,)
        )
    assert bucket.keys() == []
    assert len(proxy.requests("POST .*uploads")) == 2
    assert [each.status for each in proxy.requests("DELETE .*uploadId")] == [204, 204]


def unload_in_parts(db, name):
    db.execute("SELECT flake.unload(%s, %s, 'csv')", (ROWS, f"@lake/{name}"))


def aborted(proxy):
    return len([each for each in proxy.requests("DELETE .*uploadId") if each.status == 204])


def test_a_later_unload_aborts_what_a_crash_has_left(new_server, bucket, proxy):
    server = new_server()
    with server.connect() as db, server.connect() as other, ThreadPoolExecutor() as pool:
        db.execute(bucket.stage_sql("lake", proxy.endpoint))
        rule = proxy.inject(stall, r"POST \S+/a.csv\?uploadId")
        running = pool.submit(unload_in_parts, db, "a.csv")
        assert rule.fired.wait(60)
        unload_in_parts(other, "b.csv")
        assert aborted(proxy) == 0 and len(bucket.keys(".flake-parts/")) == 1
        server.stop("immediate")
        with pytest.raises(psycopg.OperationalError):
            running.result()
    proxy.heal()
    server.start()
    with server.connect() as db:
        unload_in_parts(db, "c.csv")
    assert aborted(proxy) == len(proxy.requests(r"DELETE \S+/a.csv\?uploadId")) == 1
    assert bucket.keys() == ["b.csv", "c.csv"]


def test_only_abandoned_uploads_are_aborted(db, bucket, proxy):
    kept = {
        ".flake-parts/1-1-1-1": b"a.csv\0",
        ".flake-parts/1-1-1-2": b"../a.csv\0id\0",
        ".flake-parts/99999999999-1-1-1": b"a.csv\0id\0",
        ".flake-parts/notes": b"a.csv\0id\0",
        "a.csv": b"x",
    }
    proxy.inject(refusal(400, "Outage"), "(POST|DELETE) .*uploadId")
    with fails("58030"):
        unload_in_parts(db, "b.csv")
    proxy.heal()
    [own] = bucket.keys()
    bucket.put(".flake-parts/1-1-1-3", bucket.get(own))
    for key, content in kept.items():
        bucket.put(key, content)
    unload_in_parts(db, "c.csv")
    assert not proxy.requests("DELETE .*a.csv") and aborted(proxy) > 0
    assert bucket.keys() == [*kept, "c.csv"]


def test_unloading_needs_no_access_beyond_its_files(db, bucket, proxy):
    proxy.inject(refusal(403, "AccessDenied"), "flake-parts")
    unload_in_parts(db, "a.csv")
    assert bucket.keys() == ["a.csv"]


def test_overwriting(db, bucket):
    def unload(options):
        db.execute("SELECT flake.unload(%s, '@lake/d/', 'csv', %s)", (ROWS, options))

    unload('{"max_file_bytes": 40000}')
    assert len(bucket.keys()) > 1
    with fails("58P02", "already exists"):
        unload("{}")
    unload('{"overwrite": true}')
    assert bucket.keys() == ["d/data_000001.csv"]


@pytest.mark.parametrize(("query", "last"), [("SELECT 1", "PUT"), (ROWS, "POST .*uploadId")])
def test_a_file_that_appears_meanwhile_stays(db, bucket, proxy, query, last):
    proxy.inject(lambda each: (bucket.put("a.csv", b"theirs"), pass_on(each)), last, times=1)
    with fails("58P02", "already exists"):
        db.execute("SELECT flake.unload(%s, '@lake/a.csv', 'csv')", (query,))
    assert bucket.get("a.csv") == b"theirs"
