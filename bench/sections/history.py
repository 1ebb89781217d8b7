"""What the past costs: clones, time travel, many versions, and streams."""

from statistics import geometric_mean, median

from bench.answers import difference, is_identical
from bench.dataset import Dataset
from bench.engine import seconds_of, time_query
from bench.lineitem import Lineitem, order_key
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_kib, as_ms, as_ratio, print_table, progress
from bench.sections.anchors import scaled
from bench.sections.hot import median_times
from bench.workloads.tpch import LINEITEM, TPCH, TPCH_SCANS

CHECKSUM = "SELECT count(*), sum(l_quantity), sum(l_orderkey), max(l_comment) FROM {}"
CLONE_SHARE = 0.01
QUERY_RATIO = 1.2
STREAM_RATIO = 2
WRITER_RATIO = 1.02
CHANGES = 1_000
STREAMS = 10
WRITER_ROWS = 50

# At scale factor 1 and above.
VERSIONS = 10_000
WRITER_ROUNDS = 100  # For each of --runs.


def seconds_and_wal(database: Postgres, sql: str) -> tuple[float, int]:
    """After a checkpoint, so that both pay for the images of the pages that they touch."""
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
    database.fetch("CHECKPOINT")
    before = database.fetch_number(position)
    seconds = time_query(database, sql)
    return seconds, database.fetch_number(position) - before


def measure_clone(options: Options, report: Report) -> None:
    dataset = Dataset(TPCH, options.scales[-1], options, fresh=False)
    dataset.need([dataset.flake], [LINEITEM])
    dataset.close()
    database = dataset.flake.variant("flake.retention=0")
    progress("Cloning lineitem")
    database.fetch("DROP TABLE IF EXISTS cloned, copied")
    clone = seconds_and_wal(database, "SELECT flake.clone_table('lineitem', 'cloned')")
    copy = seconds_and_wal(database, "CREATE TABLE copied AS TABLE lineitem")
    ours, theirs = (database.fetch(CHECKSUM.format(table)) for table in ("cloned", "copied"))
    report.note_difference("a clone", "a copy", difference(ours, theirs, True, is_identical))
    database.fetch("DROP TABLE cloned, copied; CHECKPOINT")
    database.close()

    shares = [mine / other for mine, other in zip(clone, copy, strict=True)]
    for what, share in zip(("time", "WAL"), shares, strict=True):
        measure = f"{what} of a clone against CREATE TABLE AS"
        report.bar(measure, f"{share:.2%}", f"under {CLONE_SHARE:.0%}", share < CLONE_SHARE)
    print_table(
        f"Copying lineitem of {dataset.title}, one run",
        ["cost", "clone_table", "CREATE TABLE AS", "share"],
        [
            ["ms", as_ms(clone[0]), as_ms(copy[0]), f"{shares[0]:.2%}"],
            ["KiB of WAL", as_kib(clone[1]), as_kib(copy[1]), f"{shares[1]:.2%}"],
        ],
    )


def compare_queries(
    name: str, subject: Postgres, fresh: Postgres, options: Options, report: Report
) -> dict[str, float]:
    """Both have the same rows."""
    ratios = {}
    for query in TPCH_SCANS.queries():
        if query.mentions(LINEITEM) and options.selects(query.name):
            ours, theirs = subject.fetch(query.sql), fresh.fetch(query.sql)
            problem = difference(ours, theirs, False, is_identical)
            report.note_difference(f"{query.name} on {name}", "a fresh table", problem)
            times = median_times(3 * options.runs, (subject, query.sql), (fresh, query.sql))
            ratios[query.name] = times[0] / times[1]
    if not ratios:
        return ratios
    worst = max(ratios, key=ratios.__getitem__)
    report.ratio_bar(f"queries on {name}, worst ({worst})", ratios[worst], QUERY_RATIO)
    return ratios | {"geometric mean": geometric_mean(ratios.values())}


def query_past(lineitem: Lineitem, options: Options, report: Report) -> dict[str, float]:
    with lineitem.copy("flake") as database:
        database.fetch("UPDATE lineitem SET l_quantity = l_quantity + 1 WHERE l_partkey % 10 = 0")
        statement = database.fetch_number("SELECT flake.last_statement_id()")
        database.fetch("VACUUM lineitem")
        database.fetch(f"SET flake.as_of = 'before {statement}'")
        return compare_queries("the past", database, lineitem.originals["flake"], options, report)


def query_after_versions(lineitem: Lineitem, options: Options, report: Report) -> dict[str, float]:
    """Each version changes one order, anywhere in the table."""
    count = scaled(VERSIONS, options)
    key = order_key(f"(1 + n * 7919::bigint % {lineitem.orders})")
    with lineitem.copy("flake") as database:
        database.fetch("SET synchronous_commit = off")
        for first in range(0, count, count // 10 + 1):
            database.fetch(
                f"""DO $$ DECLARE key bigint; BEGIN
                FOR n IN {first} .. {min(first + count // 10, count - 1)} LOOP
                    key := {key};
                    IF n % 4 = 0 THEN
                        DELETE FROM lineitem WHERE l_orderkey = key;
                    ELSIF n % 4 = 1 THEN
                        INSERT INTO lineitem SELECT * FROM lineitem WHERE l_orderkey = key;
                    ELSE
                        UPDATE lineitem SET l_quantity = l_quantity + 1 WHERE l_orderkey = key;
                    END IF;
                    COMMIT;
                END LOOP; END $$"""
            )
            database.fetch("VACUUM lineitem")
        database.fetch("CREATE SCHEMA fresh; CREATE TABLE fresh.lineitem AS TABLE lineitem")
        fresh = database.variant("search_path=fresh")
        ratios = compare_queries(f"{count:,} versions", database, fresh, options, report)
        fresh.close()
        return ratios


def change_rows(database: Postgres, table: str) -> None:
    """Of the changes that a stream shows, a third each come from inserts, deletes and updates."""
    rows = database.fetch_number(f"SELECT count(*) FROM {table}")
    part = CHANGES // 3

    def scattered(count: int, offset: int) -> str:
        step = max(rows // count, 3)
        return f"id % {step} = {offset} AND id < {step * count}"

    database.fetch(f"DELETE FROM {table} WHERE {scattered(part, 1)}")
    database.fetch(f"UPDATE {table} SET l_tax = l_tax + 1 WHERE {scattered(part // 2, 2)}")
    database.fetch(f"INSERT INTO {table} SELECT * FROM {table} LIMIT {CHANGES - 2 * part + 1}")


def measure_reading(database: Postgres, options: Options, report: Report) -> list[str]:
    rows = database.fetch_number("SELECT count(*) FROM lineitem")
    for table, limit in (("small", rows // 10), ("large", rows)):
        source = f"SELECT row_number() OVER () AS id, * FROM lineitem LIMIT {limit}"
        database.fetch(f"CREATE TABLE {table} AS {source}")
        database.fetch(f"SELECT flake.create_stream('{table}_changes', '{table}')")
        change_rows(database, table)
        found = len(database.fetch(f"TABLE {table}_changes"))
        problem = None if found == CHANGES else f"{found} rows"
        report.note_difference(f"the stream on the {table} table", "its writer", problem)
    contenders = [(database, f"TABLE {table}_changes") for table in ("large", "small")]
    large, small = median_times(3 * options.runs, *contenders)
    measure = f"reading {CHANGES:,} changes, on ten times the rows"
    report.ratio_bar(measure, large / small, STREAM_RATIO)
    return [measure, as_ms(large), as_ms(small), as_ratio(large / small)]


def measure_writing(database: Postgres, options: Options, report: Report) -> list[str]:
    """One connection writes to both tables, in turns, so that both meet the same noise."""
    database.fetch("SET synchronous_commit = off")
    for table in ("watched", "plain"):
        database.fetch(f"CREATE TABLE {table} (id int, amount int)")
        database.fetch(
            f"""CREATE PROCEDURE fill_{table}() LANGUAGE plpgsql AS $$ BEGIN
            FOR n IN 1 .. {WRITER_ROWS} LOOP INSERT INTO {table} VALUES (n, n); COMMIT; END LOOP;
            END $$"""
        )
    for number in range(STREAMS):
        database.fetch(f"SELECT flake.create_stream('watcher{number}', 'watched')")

    def fill(table: str) -> float:
        return seconds_of(lambda: database.fetch(f"CALL fill_{table}()")) / WRITER_ROWS

    rounds = []
    for number in range(max(scaled(WRITER_ROUNDS * options.runs, options), 20)):
        outer, inner = ("watched", "plain") if number % 2 else ("plain", "watched")
        first, second, third, fourth = map(fill, (outer, inner, inner, outer))
        times = {outer: (first + fourth) / 2, inner: (second + third) / 2}
        rounds.append((times["watched"], times["plain"]))
    ratio = median(watched / plain for watched, plain in rounds)
    measure = f"single-row INSERT, with {STREAMS} streams"
    report.bar(
        measure, f"{ratio - 1:+.1%}", f"at most {WRITER_RATIO - 1:+.0%}", ratio <= WRITER_RATIO
    )
    medians = [f"{median(times) * 1000:.4f}" for times in zip(*rounds, strict=True)]
    return [measure, *medians, as_ratio(ratio)]


def run(options: Options, report: Report) -> None:
    measure_clone(options, report)
    lineitem = Lineitem(options, methods=["flake"])
    progress("Reading the past")
    past = query_past(lineitem, options, report)
    progress("Making versions")
    present = query_after_versions(lineitem, options, report)
    lineitem.originals["flake"].close()
    print_table(
        f"Queries on {lineitem.title} against a freshly loaded table, median of {3 * options.runs}",
        ["query", "the past", "after many versions"],
        [[query, as_ratio(past[query]), as_ratio(present[query])] for query in past],
    )

    progress("Reading streams")
    with lineitem.copy("flake") as database:
        rows = [
            measure(database, options, report) for measure in (measure_reading, measure_writing)
        ]
    print_table(f"Streams on {lineitem.title}", ["work", "ms", "without, ms", "ratio"], rows)
