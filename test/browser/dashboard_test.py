"""The page of a database, against the views."""

import psycopg
import pytest
from pytest import approx

from rig import Database, until


def column(viewer, section, heading):
    return [row[heading].split("\n")[0] for row in viewer.rows(section) if heading in row]


def test_an_empty_database(viewer, db):
    viewer.open(db.dashboard())
    assert viewer.texts("nav strong") == ["0", "none", "0", "none", "none", "0", "0", "healthy"]
    assert viewer.alarms() == []
    assert viewer.each("nav a", "e => e.hash") == viewer.each("section", "e => '#' + e.id")


def test_storage(viewer, db):
    db.run("CREATE TABLE small USING flake AS SELECT 1 AS a")
    db.run("CREATE TABLE large USING flake AS SELECT md5(generate_series(1, 9000)::text) AS a")
    db.run("TRUNCATE large")
    db.run("INSERT INTO large SELECT md5(generate_series(1, 3000)::text)")
    active, past, share = db.run(
        "SELECT pg_size_pretty(active_bytes), pg_size_pretty(time_travel_bytes), "
        "active_bytes::float8 / (active_bytes + time_travel_bytes) "
        "FROM flake.tables WHERE relation = 'large'::regclass"
    ).fetchone()
    viewer.open(db.dashboard())
    assert column(viewer, "storage", "Table") == ["public.large", "public.small"]
    large = viewer.rows("storage")[0]
    assert (large["Active"], large["Time travel"], large["Rows"]) == (active, past, "3,000")
    assert viewer.spans("#storage tr:first-child rect") == [
        approx([0, share], abs=0.01),
        approx([share, 1], abs=0.01),
    ]


def test_slow_and_failed_statements(viewer, db):
    db.run("CREATE TABLE t USING flake AS SELECT 0 AS a")
    for _ in range(3):
        db.run("SELECT a FROM t")
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.run("SELECT 1 / a FROM t")
    db.await_history()
    slowest = db.run(
        "SELECT statement_id::text, runs::text FROM (SELECT DISTINCT ON (query) *, count(*) OVER "
        "(PARTITION BY query) AS runs FROM flake.query_history "
        "ORDER BY query, elapsed DESC, statement_id DESC) s ORDER BY elapsed DESC, s.statement_id"
    ).fetchall()
    viewer.open(db.dashboard())
    ids, runs = (column(viewer, "slow-queries", heading) for heading in ["Statement", "Runs"])
    assert list(zip(ids, runs, strict=True)) == slowest
    assert sorted(runs) == ["1", "1", "3"]
    assert viewer.figure("statements") == "5"
    assert column(viewer, "statements", "Error") == ["division by zero"]
    columns = viewer.each(
        ".chart title", r"e => e.textContent.match(/(\d+) st.* (\d+) f/).slice(1)"
    )
    assert [sum(map(int, counts)) for counts in zip(*columns, strict=True)] == [5, 1]


def test_lock_waits_past_and_present(viewer, db):
    db.run("CREATE TABLE past (a int) USING flake; CREATE TABLE present (a int) USING flake")
    with db.blocking("DELETE FROM past", "DELETE FROM past"):
        pass
    with db.blocking("DELETE FROM present", "UPDATE present SET a = 1") as holder:
        viewer.open(db.dashboard())
    assert column(viewer, "contended-tables", "Table") == [
        "public.present 1 waiting now",
        "public.past",
    ]
    (running,) = viewer.rows("running-now")
    assert running["State"] == f"blocked\non public.present by process {holder}"
    assert running["Query"].startswith("UPDATE present SET a = 1")
    assert viewer.alarms() == ["running-now", "contended-tables"]

    dropped = db.value("SELECT 'past'::regclass::oid")
    db.run("DROP TABLE past")
    viewer.open(db.dashboard())
    assert f"dropped table {dropped}" in column(viewer, "contended-tables", "Table")
    assert viewer.alarms() == []


def test_a_locked_table_does_not_hold_up_the_page(viewer, db):
    db.run("CREATE TABLE free (a int) USING flake; CREATE TABLE busy (a int) USING flake")
    db.run("SELECT flake.create_stream('news', 'busy')")
    with Database(db.name) as other:
        other.run("BEGIN; LOCK busy, news")
        viewer.open(db.dashboard())
    assert column(viewer, "storage", "Table") == ["public.free"]
    assert "not counted: public.busy" in viewer.text("#storage")
    assert "lock timeout" in viewer.text("#streams")
    assert viewer.figure("streams") == "unknown"


def test_tasks(viewer, db):
    db.run("SELECT flake.create_task('first', 'SELECT 1', '0 0 29 2 *')")
    db.run("SELECT flake.create_task('second', 'SELECT 1 / 0', after => '{first}')")
    db.run("SELECT flake.create_task('idle', 'SELECT 1', '5 min')")
    db.run("SELECT flake.resume_task('first')")
    db.run("SELECT flake.execute_task('first')")
    until(lambda: db.value("SELECT count(*) FROM flake.task_history WHERE state = 'failed'"))
    until(lambda: not db.value("SELECT bool_or(is_running) FROM flake.tasks"))
    viewer.open(db.dashboard())
    assert [(t["Task"], t["State"], t["Problem"]) for t in viewer.rows("tasks")] == [
        ("public.second\nafter public.first", "started failing", "division by zero"),
        ("public.first\n0 0 29 2 *", "started", ""),
        ("public.idle\n5 min", "suspended", ""),
    ]
    assert viewer.each(".runs i", "e => e.title") == ["failed", "succeeded"]
    assert "-02-29 " in viewer.rows("tasks")[1]["Next run"]
    assert "tasks" in viewer.alarms()


def test_streams(viewer, db):
    for name in "abc":
        db.run(f"CREATE TABLE {name} (v int) USING flake")
        db.run(f"SELECT flake.create_stream('of_{name}', '{name}')")
    db.run("INSERT INTO b VALUES (1); INSERT INTO c VALUES (1)")
    db.run("SELECT flake.purge('c')")

    # The anchor of the worker that follows would show as orphaned while that exits.
    until(lambda: db.value("SELECT bool_and(is_purged) FROM flake.checkpoint_catalog"))
    until(lambda: not db.value("SELECT count(*) FROM flake.anchors WHERE kind = 'compaction'"))
    viewer.open(db.dashboard())
    assert [(s["Stream"], s["State"]) for s in viewer.rows("streams")] == [
        ("public.of_c", "stale"),
        ("public.of_b", "unconsumed"),
        ("public.of_a", "fresh"),
    ]
    assert viewer.rows("streams")[0]["Problem"] == db.value(
        "SELECT stale_reason FROM flake.streams WHERE stale"
    )
    assert viewer.alarms() == ["streams"]


def test_a_stuck_anchor(viewer, db):
    db.run(f"ALTER DATABASE {db.name} SET flake.anchor_recovery = off")
    statement = db.value("SELECT flake.submit('SELECT pg_sleep(3600)')")
    until(lambda: db.value("SELECT count(*) FROM flake.statements WHERE state = 'running'"))
    db.run("SELECT pg_terminate_backend(pid) FROM flake.anchors WHERE kind = 'detached'")
    until(lambda: db.value("SELECT stuck_recoveries FROM flake.anchor_stats"))
    viewer.open(db.dashboard())
    assert viewer.figure("anchors") == "1 stuck"
    assert column(viewer, "anchors", "Statement") == [str(statement)]
    assert column(viewer, "anchors", "State") == ["orphaned"]
    assert viewer.alarms() == ["anchors"]


def test_others_see_only_what_the_views_show_them(viewer, db):
    db.run("CREATE TABLE secret_table (a int) USING flake")
    db.run("CREATE TABLE secret_locked (a int) USING flake")
    db.run("SELECT flake.create_stream('secret_stream', 'secret_table')")
    db.run("SELECT flake.create_task('secret_task', 'SELECT 1')")
    with Database(db.name, "reader") as reader, Database(db.name, "watcher") as watcher:
        reader.run("CREATE TABLE own USING flake AS SELECT 1 AS a")
        reader.await_history()
        with db.blocking(
            "LOCK secret_locked; DELETE FROM secret_table", "DELETE FROM secret_table"
        ):
            of_reader, of_watcher = reader.dashboard(), watcher.dashboard()
        assert "secret" not in of_reader + reader.dashboard()
        viewer.open(of_reader)
        assert column(viewer, "storage", "Table") == ["public.own"]
        assert column(viewer, "slow-queries", "Query") == [
            "CREATE TABLE own USING flake AS SELECT 1 AS a"
        ]

        viewer.open(of_watcher)
        assert column(viewer, "tasks", "Task") == ["public.secret_task"]
        assert column(viewer, "running-now", "Query") == ["DELETE FROM secret_table"]
        assert viewer.rows("storage") + viewer.rows("streams") == []

        db.run("REVOKE SELECT ON flake.tables FROM PUBLIC")
        viewer.open(reader.dashboard())
        assert "permission denied for view tables" in viewer.text("#storage")
        assert viewer.figure("statements") == "1"


def test_the_size_is_bounded(viewer, db):
    for i in range(35):
        db.run(f"CREATE TABLE t{i} (a int) USING flake")
        db.run(f"SELECT flake.create_stream('s{i}', 't{i}'), flake.create_task('k{i}', 'SELECT 1')")
    for i in range(500):
        db.run(f"SELECT a AS a{i} /* {'😀' * 2000} */ FROM t0")
    db.await_history()
    html = db.dashboard()
    assert len(html) < 150_000
    viewer.open(html)
    assert [len(viewer.rows(s)) for s in ["storage", "slow-queries", "tasks", "streams"]] == [
        20,
        15,
        30,
        30,
    ]
    assert "15 more not shown" in viewer.text("#storage")
