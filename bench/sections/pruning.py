"""What it costs to find one micro-partition among many."""

from bench.answers import difference, is_identical
from bench.options import Options
from bench.postgres import Postgres
from bench.report import Report, as_ms, as_ratio, print_table, progress
from bench.sections.hot import median_times

PARTITIONS = 10_000
PARTITION_ROWS = 500
RUNS_FACTOR = 40  # These queries are too short for a few runs to settle.

FIRST = PARTITIONS * 2 // 3 * PARTITION_ROWS
LAST = FIRST + PARTITION_ROWS - 1
QUERY = f"SELECT count(*), sum(amount) FROM {{}} WHERE id BETWEEN {FIRST} AND {LAST}"


def create(database: Postgres, name: str, first: int, partitions: int) -> None:
    last = first + partitions * PARTITION_ROWS - 1
    database.fetch(
        f"CREATE TABLE IF NOT EXISTS {name} AS "
        "SELECT id, CAST(id % 9973 * 0.01 AS numeric(10, 2)) AS amount, 'note ' || id % 50 AS note "
        f"FROM (SELECT generate_series({first}, {last}) AS id) AS ids"
    )
    found = database.fetch_number(
        f"SELECT partitions FROM flake.tables WHERE relation = '{name}'::regclass"
    )
    if found != partitions:
        raise SystemExit(f"error: table {name} has {found} partitions instead of {partitions}")


def run(options: Options, report: Report) -> None:
    progress(f"Loading {PARTITIONS:,} partitions")
    settings = [*options.settings, f"flake.partition_rows={PARTITION_ROWS}"]
    database = Postgres("flake", "pruning", settings, options.reload)
    create(database, "many", 0, PARTITIONS)
    create(database, "one", FIRST, 1)
    database.fetch("CHECKPOINT")

    queries = [QUERY.format("many"), QUERY.format("one")]
    many_rows, one_rows = map(database.fetch, queries)
    report.note_difference("pruning", "itself", difference(many_rows, one_rows, True, is_identical))
    hot = median_times(options.runs * RUNS_FACTOR, *((database, sql) for sql in queries))

    first = []
    for sql in queries:
        database.close()
        database.connect()
        first += median_times(1, (database, sql))
    database.close()

    print_table(
        f"A filter that selects one partition of {PARTITION_ROWS} rows",
        ["run", f"of {PARTITIONS:,}, ms", "of one, ms", "ratio"],
        [
            [name, as_ms(many), as_ms(one), as_ratio(many / one)]
            for name, (many, one) in [("hot", hot), ("a connection's first", first)]
        ],
    )
    report.ratio_bar(f"one partition in {PARTITIONS:,} against one in one", hot[0] / hot[1], 3)
