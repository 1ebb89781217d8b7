"""tools/test starts a throwaway server that has preloaded flake, and points PG* at it."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

pytest.register_assert_rewrite("rig")

from rig import HOSTILE, PATIENCE_SECONDS, Database, Viewer, quoted  # noqa: E402

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
WIDE = {"width": 1200, "height": 800}


@pytest.fixture(scope="session")
def browser() -> Iterator[Viewer]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program, args=OFFLINE)
        context = launched.new_context(offline=True)
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield Viewer(context.new_page())


@pytest.fixture
def viewer(browser: Viewer, request: pytest.FixtureRequest) -> Viewer:
    """Each test's last page is kept, to look at."""
    folder = Path(os.environ["FLAKE_PAGES"]).resolve()
    folder.mkdir(exist_ok=True)
    browser.file = folder / (re.sub(r"\W", "_", request.node.name) + ".html")
    browser.page.set_viewport_size(WIDE)
    browser.page.emulate_media(color_scheme="light")
    return browser


@pytest.fixture(scope="session")
def new_database() -> Iterator[Callable[..., Database]]:
    made: list[Database] = []

    def create(options: str = "", name: str | None = None) -> Database:
        name = name or f"pages_{len(made)}"
        admin.run(f"CREATE DATABASE {quoted(name)} {options}")
        made.append(Database(name))
        made[-1].run("CREATE EXTENSION flake; GRANT CREATE ON SCHEMA public TO PUBLIC")
        made[-1].run("SET flake.profiling = always")
        return made[-1]

    with Database("postgres") as admin:
        admin.run("CREATE ROLE reader LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_read_all_stats")
        admin.run(f"CREATE ROLE {quoted(HOSTILE)} LOGIN SUPERUSER")
        yield create
    for database in made:
        database.connection.close()


@pytest.fixture
def db(new_database: Callable[..., Database]) -> Database:
    return new_database()


@pytest.fixture(scope="session")
def shop(new_database: Callable[..., Database]) -> Database:
    db = new_database()
    db.run("SET flake.partition_rows = 2000; SET flake.engine = force")
    db.run("SET max_parallel_workers_per_gather = 0")
    db.run("CREATE TABLE stores USING flake AS SELECT generate_series(0, 49) AS store")
    db.run(
        "CREATE TABLE sales USING flake AS SELECT i AS id, i % 50 AS store, md5(i::text) AS item "
        "FROM generate_series(1, 40000) i"
    )
    return db


@pytest.fixture(scope="session")
def report(shop: Database) -> int:
    """A statement that prunes, joins and spills, in a team."""
    with Database(shop.name) as db:
        db.run(
            "SET flake.profiling = always; SET flake.engine = force; SET parallel_setup_cost = 0; "
            "SET min_parallel_table_scan_size = 0; SET flake.query_memory = '256kB'"
        )
        db.run(
            "SELECT item, count(*) FROM sales JOIN stores USING (store) WHERE id > 10000 "
            "GROUP BY 1 ORDER BY 2, 1 LIMIT 7"
        )
        return db.last_id()
