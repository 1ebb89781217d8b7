"""Tables whose columns change their distribution from one run of rows to the next."""

import datetime
import uuid

COLUMNS = {
    "id": "int",
    "s": "int2",
    "i": "int4",
    "b": "int8",
    "r": "float4",
    "f": "float8",
    "m": "numeric(12,2)",
    "n": "numeric",
    "d": "date",
    "ts": "timestamp",
    "tz": "timestamptz",
    "ok": "bool",
    "u": "uuid",
    "t": "text",
    "e": "text COLLATE public.english",
    "v": "varchar(30)",
    "c": "char(6)",
    "iv": "interval",
    "j": "jsonb",
}

WORDS = ["", "a", "ab", "ab ", "Ab", "b%", "cedar", "école", "日本", "zz_9", "12", "-7"]
TIMES = ["infinity", "-infinity", "0044-03-15 BC", "1999-12-31", "2021-03-14 02:30"]
FLOATS = ["NaN", "Infinity", "-Infinity", "-0", "0", "0.1", "1e30", "-1e30"]
EXTREMES = {
    "s": ["32767", "-32768", "0", "-1"],
    "i": ["2147483647", "-2147483648", "0", "-1"],
    "b": ["9223372036854775807", "-9223372036854775808", "0", "4294967296"],
    "r": FLOATS,
    "f": [*FLOATS, "1e308", "5e-324"],
    "m": ["NaN", "9999999999.99", "-9999999999.99", "0"],
    "n": ["NaN", "Infinity", "1e-30", "1e40", "9223372036854775807", "1.0", "1." + "0" * 25],
    "d": TIMES,
    "ts": TIMES,
    "tz": TIMES,
    "t": ["m" * 300, "m" * 300 + "x", "\U0010ffff"],
}

# The hours that follow hold a change of daylight saving time.
EPOCH = datetime.datetime(2021, 3, 10)


def word(number):
    return WORDS[number % len(WORDS)]


def moment(number):
    return EPOCH + datetime.timedelta(minutes=number * 7)


# Each column's value for a number. It grows with the number where the type allows.
ORDINARY = {
    "s": lambda number: number % 30000,
    "i": lambda number: number,
    "b": lambda number: number * 1000,
    "r": lambda number: number % 64 / 4,
    "f": lambda number: number / 8,
    "m": lambda number: f"{number / 100:.2f}",
    "n": lambda number: f"{number / 8:.{number % 4}f}",
    "d": lambda number: (EPOCH + datetime.timedelta(days=number)).date(),
    "ts": moment,
    "tz": lambda number: f"{moment(number)}+00",
    "ok": lambda number: number % 3 == 0,
    "u": lambda number: uuid.UUID(int=(number + 100000) << 100),
    "t": lambda number: f"k{number + 100000}{word(number)}",
    "e": lambda number: f"{word(number)}{abs(number) // len(WORDS) or ''}",
    "v": word,
    "c": word,
    "iv": lambda number: f"{number % 3} mon {number % 4 * 30} days",
    "j": lambda number: f'{{"k": {number % 5}, "w": "{word(number)}"}}',
}


def run_of_values(rng, column, first_row, count, extremes):
    shape = rng.choice(["ascending", "ascending", "constant", "few", "few", "random"])
    null_share = rng.choice([0, 0, 0, 0.01, 0.4, 1])
    extreme_share = rng.choice([0, 0, 0.001, 0.3]) if extremes and column in EXTREMES else 0
    constant = rng.randrange(-5, 20)
    for row in range(first_row, first_row + count):
        if rng.random() < null_share:
            yield "\\N"
        elif rng.random() < extreme_share:
            yield rng.choice(EXTREMES[column])
        elif shape == "few":
            yield str(ORDINARY[column](rng.randrange(-3, 12)))
        elif shape == "random":
            yield str(ORDINARY[column](rng.randrange(-2000, 9000)))
        else:
            yield str(ORDINARY[column](row if shape == "ascending" else constant))


def table_script(rng, name, rows, extremes):
    """Makes on_heap.NAME and on_flake.NAME with the same rows in the same order."""
    columns = ", ".join(f"{column} {kind}" for column, kind in COLUMNS.items())
    lines = [
        f"CREATE TABLE on_{am}.{name} ({columns}) USING {am} WITH (autovacuum_enabled = off);"
        for am in ("heap", "flake")
    ]
    lines.append(f"COPY on_heap.{name} FROM STDIN;")
    runs = []
    first = 0
    while first < rows:
        count = min(rng.choice([1, 300, 2500, 5000]), rows - first)
        values = [
            map(str, range(first, first + count))
            if column == "id"
            else run_of_values(rng, column, first, count, extremes)
            for column in COLUMNS
        ]
        lines += ["\t".join(row) for row in zip(*values, strict=True)]
        runs.append((first, count))
        first += count
    lines.append("\\.")
    for first, count in runs:
        lines.append(f"SET flake.partition_rows = {rng.choice([40, 700, 131072, 131072])};")
        run = f"SELECT * FROM on_heap.{name} OFFSET {first} LIMIT {count}"
        lines.append(f"INSERT INTO on_flake.{name} {run};")
    return "\n".join(lines) + "\n"
