"""Single-row INSERTs, each in a transaction of its own: their rate, and the space they take."""

from statistics import median

from bench.driver import drive
from bench.options import Options
from bench.postgres import ACCESS_METHODS, Postgres
from bench.report import Report, as_kib, as_rate, as_ratio, print_table, progress
from bench.workload import Table

ROWS = 20_000

# Each with its values, in which :n is a random number.
SHAPES = {
    Table("narrow", "id integer, amount integer"): ":n, :n % 100",
    Table(
        "typical",
        "id bigint, at timestamptz, customer integer, price numeric(10, 2), country text, "
        "url text, paid boolean",
    ): ":n, now(), :n % 5000, :n % 9999 * 0.01, 'DE', '/products/' || md5(:n::text), true",
}


def measure(method: str, table: Table, options: Options, report: Report) -> tuple[float, int]:
    """The rate and the size, in a new database so that flake's catalog holds nothing else."""
    database = Postgres(method, "inserts", ["synchronous_commit=off", *options.settings], True)
    database.fetch(f"CREATE TABLE {table.name} ({table.columns})")
    values = SHAPES[table].replace(":n", ":n::int")
    script = f"\\set n random(1, 1000000000)\nINSERT INTO {table.name} VALUES ({values})"
    rate = drive(database, f"--transactions={ROWS}", script=script).rate
    size = database.size([table])
    rows = database.fetch_number(f"SELECT count(*) FROM {table.name}")
    report.note_difference("single-row INSERT", "its client", None if rows == ROWS else f"{rows=}")
    database.drop()
    return rate, size


def run(options: Options, report: Report) -> None:
    rows = []
    for table in SHAPES:
        progress(f"Inserting {table.name} rows")
        rounds = [
            [measure(method, table, options, report) for method in ACCESS_METHODS]
            for _ in range(options.runs)
        ]
        rates = [median(rate for rate, _ in results) for results in zip(*rounds, strict=True)]
        sizes = [size for _, size in rounds[0]]
        speed, space = rates[0] / rates[1], sizes[0] / sizes[1]
        rows.append(
            [
                table.name,
                *map(as_rate, rates),
                as_ratio(speed),
                *map(as_kib, sizes),
                as_ratio(space),
            ]
        )
        report.rate_bar(f"rate of {table.name} INSERTs against heap", speed, 1 / 2)
        report.ratio_bar(f"size after {table.name} INSERTs against heap", space, 5)

    header = ["row", "flake /s", "heap /s", "ratio", "flake KiB", "heap KiB", "ratio"]
    print_table(f"{ROWS:,} single-row INSERTs, median of {options.runs}", header, rows)
