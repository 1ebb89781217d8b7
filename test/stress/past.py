"""The model of the past: recorded versions, clones, and mirrors that only a stream feeds."""

import time
from dataclasses import dataclass

from errors import OUT_OF_RANGE, RefusedError, require
from reads import PATHS, compare_table, prefer_path
from schema import HEAP, TWINS
from session import Session
from transaction import Actions, Transaction

# In seconds. The others have flake.retention, which changes with each restart.
RETENTIONS = {"archive": 4, "parts": 86400, "tallies": 8}
MIRRORED = ["archive", "parts", "tallies"]
CLONES = [f"clone{number}" for number in range(3)]
MOST_VERSIONS = 200


@dataclass(frozen=True)
class Version:
    table: str
    time: str
    lsn: str
    digest: str
    recorded_at: float


# All clients share them. Appending and replacing need no lock.
versions: list[Version] = []


def create(session: Session) -> None:
    for table, seconds in RETENTIONS.items():
        session.run(f"SELECT flake.set_options('{table}', retention => '{seconds} s')")
    session.run("SELECT flake.set_options('archive', cluster_by => '{label}')")
    for table in MIRRORED:
        session.run(f"SELECT flake.create_stream('{table}_changes', '{table}')")
        session.run(f"CREATE TABLE {table}_mirror AS TABLE {table}_changes WITH NO DATA")
    for clone in CLONES:
        session.run(f"SELECT flake.clone_table('archive', '{clone}')")
        session.run(f"CREATE TABLE {clone}{HEAP} (LIKE archive)")


def _digest(session: Session, source: str) -> str:
    hashed = "hashtextextended(t::text, 0)"
    return str(
        session.value(f"SELECT count(*) || ':' || coalesce(sum({hashed}), 0) FROM {source} t")
    )


def _at(table: str, point: str) -> str:
    return f"flake.at(NULL::{table}, '{point}')"


def _record(tx: Transaction, table: str, oracle: str | None) -> None:
    recorded_at = time.monotonic()
    now = tx.session.value("SELECT clock_timestamp()::text")
    digest = _digest(tx.session, oracle or _at(table, now))
    lsn = tx.session.value("SELECT pg_current_wal_insert_lsn()::text")
    version = Version(table, now, lsn, digest, recorded_at)
    if len(versions) < MOST_VERSIONS:
        versions.append(version)
    else:
        versions[tx.random.randrange(MOST_VERSIONS)] = version


def record_quiet_version(tx: Transaction) -> None:
    """No writer runs, so heap has the same rows."""
    table = tx.random.choice(list(RETENTIONS))
    tx.session.run(f"LOCK {table} IN SHARE MODE")
    _record(tx, table, table + HEAP)


def record_busy_version(tx: Transaction) -> None:
    """Writers commit out of order meanwhile, and none may slip into this version later."""
    _record(tx, tx.random.choice(list(RETENTIONS)), None)


def _is_kept(version: Version) -> bool:
    return time.monotonic() - version.recorded_at < RETENTIONS[version.table] - 0.1


def _choose_version(tx: Transaction, tables: list[str]) -> Version | None:
    kept = [version for version in versions if version.table in tables and _is_kept(version)]
    if not kept:
        return None
    version = tx.random.choice(kept)
    replayed = f"SELECT NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= '{version.lsn}'"
    return version if tx.session.value(replayed) else None


def _run_on(session: Session, version: Version, sql: str | None = None) -> str | None:
    """Runs a statement on the version, or else reads it. It may expire meanwhile."""
    try:
        with session.expecting(OUT_OF_RANGE):
            if sql is None:
                return _digest(session, _at(version.table, version.time))
            session.run(sql)
            return None
    except RefusedError as error:
        require(error.sqlstate != OUT_OF_RANGE or not _is_kept(version), f"lost: {version}")
        raise


def read_version(tx: Transaction) -> None:
    if version := _choose_version(tx, list(RETENTIONS)):
        prefer_path(tx.session, tx.random.choice(list(PATHS)))
        found = _run_on(tx.session, version)
        require(found == version.digest, f"{version} now reads as {found}")


def _take_place_of(tx: Transaction, clone: str) -> None:
    for twin in TWINS:
        tx.session.run(f"DROP TABLE {clone}{twin}; ALTER TABLE fresh{twin} RENAME TO {clone}{twin}")


def clone_present(tx: Transaction) -> None:
    source = tx.random.choice(["archive", *CLONES])
    tx.session.run(f"LOCK {source} IN SHARE MODE")
    tx.session.run(f"SELECT flake.clone_table('{source}', 'fresh')")
    tx.session.run(f"CREATE TABLE fresh{HEAP} AS TABLE {source}{HEAP}")
    _take_place_of(tx, tx.random.choice(CLONES))


def clone_past(tx: Transaction) -> None:
    if version := _choose_version(tx, ["archive"]):
        _run_on(
            tx.session, version, f"SELECT flake.clone_table('archive', 'fresh', '{version.time}')"
        )
        require(_digest(tx.session, "fresh") == version.digest, f"a clone differs from {version}")
        tx.session.run(f"CREATE TABLE fresh{HEAP} AS TABLE fresh")
        _take_place_of(tx, tx.random.choice(CLONES))


def change_clone(tx: Transaction) -> None:
    clone, salt = tx.random.choice(CLONES), tx.salt()
    for twin in TWINS:
        tx.session.run(f"DELETE FROM {clone}{twin} WHERE item % 11 = {salt % 11}")
        tx.session.run(f"UPDATE {clone}{twin} SET amount = {salt} WHERE item % 13 = {salt % 13}")
    if tx.random.random() < 0.5:
        tx.session.run(f"SELECT flake.compact('{clone}')")


def undrop_clone(tx: Transaction) -> None:
    clone = tx.random.choice(CLONES)
    tx.session.run(f"DROP TABLE {clone}; SELECT flake.undrop_table('{clone}')")


def read_clone(tx: Transaction) -> None:
    prefer_path(tx.session, tx.random.choice(list(PATHS)))
    compare_table(tx.session, tx.random.choice(CLONES))


def _feed(session: Session, table: str) -> None:
    gone = f"SELECT metadata$row_id FROM {table}_changes WHERE metadata$action = 'DELETE'"
    session.run(f"DELETE FROM {table}_mirror WHERE metadata$row_id IN ({gone})")
    session.run(
        f"INSERT INTO {table}_mirror SELECT * FROM {table}_changes WHERE metadata$action = 'INSERT'"
    )


def feed_mirror(tx: Transaction) -> None:
    _feed(tx.session, tx.random.choice(MIRRORED))


def _check_mirror(session: Session, table: str) -> None:
    session.run(f"LOCK {table} IN SHARE MODE")
    _feed(session, table)
    columns = session.value(
        "SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute "
        f"WHERE attrelid = '{table}'::regclass AND attnum > 0"
    )
    mirrored = _digest(session, f"(SELECT {columns} FROM {table}_mirror)")
    require(mirrored == _digest(session, table + HEAP), f"the mirror of {table} differs")


def check_mirror(tx: Transaction) -> None:
    _check_mirror(tx.session, tx.random.choice(MIRRORED))


def audit_past(session: Session) -> None:
    """Once all clients have stopped."""
    session.run("BEGIN")
    for table in MIRRORED:
        _check_mirror(session, table)
    for clone in CLONES:
        compare_table(session, clone)
        require(
            not session.run(f"SELECT * FROM flake.check_table('{clone}')"), f"{clone} is damaged"
        )
    for version in versions:
        if version.table == "parts":
            require(_run_on(session, version) == version.digest, f"{version} has changed")
    session.run("ROLLBACK")


HISTORY: Actions = {
    record_quiet_version: 2,
    record_busy_version: 4,
    read_version: 8,
    clone_present: 1,
    clone_past: 1,
    change_clone: 2,
    undrop_clone: 0.5,
    read_clone: 3,
    feed_mirror: 4,
    check_mirror: 1,
}
