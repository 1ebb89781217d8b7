"""A database in which the schemas on_heap and on_flake have the same tables, views and rows."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from dice import Dice, Record
from functions import DEFINITIONS
from model import Relation, TooLargeError, Value
from queries import query
from statements import MOST_PARALLEL_RESCANS, outermost
from values import TYPES, column_values, some_value

ENGLISH = "en_US.UTF-8"
LOCAL_COLLATIONS = [
    f"locale = '{ENGLISH}'",
    "provider = icu, locale = 'en'",
    "provider = icu, locale = 'sv-u-kn-true'",
    "locale = 'C'",
]
CASELESS = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
# The choices for each table. The last has several blocks, and more than fits the least memory.
SIZES = [[3, 5], [0, 1, 8, 8], [12, 25], [20, 45], [45, 90], [90, 140], [250, 380], [2200, 4500]]
UPDATE_STEP = 9
PARTITIONINGS = {
    "RANGE (id)": ["FOR VALUES FROM (0) TO (10)", "FOR VALUES FROM (10) TO (70)", "DEFAULT"],
    "LIST (i)": ["FOR VALUES IN (0, 1)", "FOR VALUES IN (2, 3, NULL)", "DEFAULT"],
    "HASH (i)": [f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in range(2)],
}


@dataclass(frozen=True)
class Schema:
    locale: str
    script: str
    tables: list[Relation]


def definitions(names: list[str]) -> str:
    return ", ".join(
        "id int4" if name == "id" else f"{name} {TYPES[name].sql}{TYPES[name].collation}"
        for name in names
    )


def create_leaf(dice: Dice, table: str, names: list[str]) -> list[str]:
    """Some have a dropped column. None is analyzed or compacted at a moment left to chance."""
    place = dice.below(len(names) + 1)
    dropped = ["gone text"] * dice.chance(0.4)
    parts = [definitions(names[:place]), *dropped, definitions(names[place:])]
    method = " USING heap" if dice.chance(0.1) else ""
    options = "WITH (autovacuum_enabled = off)"
    lines = [f"CREATE TABLE {table} ({', '.join(filter(None, parts))}){method} {options}"]
    return lines + [f"ALTER TABLE {table} DROP gone"] * len(dropped)


def create_table(dice: Dice, table: str, names: list[str]) -> list[str]:
    if not dice.chance(0.25):
        return create_leaf(dice, table, names)
    method = dice.pick(list(PARTITIONINGS))
    lines = [f"CREATE TABLE {table} ({definitions(names)}) PARTITION BY {method}"]
    for number, bounds in enumerate(PARTITIONINGS[method]):
        columns = dice.sample(names, len(names)) if dice.chance(0.3) else names
        lines += create_leaf(dice, f"{table}_{number}", columns)
        lines.append(f"ALTER TABLE {table} ATTACH PARTITION {table}_{number} {bounds}")
    return lines


def load_table(dice: Dice, table: str, rows: int) -> list[str]:
    """In several writes, which leave micro-partitions of all sizes and inline rows."""
    cuts = sorted({0, rows, *(dice.below(rows) for _ in dice.times(0, 1, 3))})
    lines = []
    for first, end in pairwise(cuts):
        smallest = max((end - first) // 12, 1)
        lines += [
            f"SET flake.partition_rows = {dice.pick([131072, 131072, smallest, smallest * 4])}",
            f"SET flake.inline_rows = {dice.pick([0, 0, 64])}",
            f"INSERT INTO {table} SELECT * FROM staging.{table} WHERE id >= {first} AND id < {end}",
        ]
    return lines


def age_table(dice: Dice, table: str, updated: str) -> list[str]:
    value = some_value(dice, TYPES[updated]) if updated else ""
    chances = {
        f"DELETE FROM {table} WHERE id % {dice.pick([3, 7, 50])} = 2": 0.4,
        f"UPDATE {table} SET {updated} = {value} WHERE id % {UPDATE_STEP} = 4": bool(updated),
        f"CREATE INDEX ON {table} ({dice.pick(['id', 'i'])})": 0.15,
        f"ANALYZE {table}": 0.3,
    }
    return [line for line, chance in chances.items() if dice.chance(chance)]


def make_table(dice: Dice, table: str, rows: int) -> tuple[Relation, str, list[str]]:
    """Returns the table, what stages its rows, and what makes it in each schema."""
    others = [name for name in TYPES if name not in ("i", "t")]
    names = ["id", "i", "t", *dice.sample(others, dice.pick([3, 6, 9]))]
    names += ["doc"] * (dice.chance(0.6) and "doc" not in names)
    data = {name: column_values(dice, TYPES[name], rows) for name in names[1:]}
    updated = dice.pick(names[2:]) if dice.chance(0.3) else ""
    columns = [Value("id", "int", repeats=1)]
    arrays = [f"generate_series(0, {rows - 1})"]
    for name, values in data.items():
        type_ = TYPES[name]
        counts = Counter(value for value in values if value is not None)
        repeats = max(counts.values(), default=1) + (name == updated) * (rows // UPDATE_STEP + 1)
        columns.append(Value(name, type_.kind, type_.exact, repeats))
        items = ",".join("NULL" if value is None else f"'{value}'" for value in values)
        arrays.append(f"unnest(ARRAY[{items}]::text[])::{type_.sql}")
    staging = (
        f"CREATE TABLE staging.{table} ({definitions(names)}) USING heap;\n"
        f"INSERT INTO staging.{table} SELECT {', '.join(arrays)}"
    )
    lines = create_table(dice, table, names) + load_table(dice, table, rows)
    return (
        Relation(table, columns, rows, columns[:1]),
        staging,
        lines + age_table(dice, table, updated),
    )


@dataclass
class Locales:
    """What the server has. Plain collations stand in for the rest."""

    has_english: bool
    has_icu: bool


def make_schema(seed: int, locales: Locales) -> Schema:
    dice = Dice(Record(), f"schema {seed}")
    locale = dice.pick(["C.UTF-8", "C", ENGLISH])
    local = dice.pick(LOCAL_COLLATIONS)
    caseless = CASELESS
    if not locales.has_icu:
        local, caseless = LOCAL_COLLATIONS[0] if "icu" in local else local, "locale = 'C'"
    if not locales.has_english:
        locale, local = (name.replace(ENGLISH, "C.UTF-8") for name in (locale, local))
    common = [
        "CREATE EXTENSION flake",
        "CREATE SCHEMA staging",
        f"CREATE COLLATION local ({local})",
        f"CREATE COLLATION caseless ({caseless})",
        DEFINITIONS,
    ]
    tables, twin = [], []
    for number, sizes in enumerate(SIZES):
        table, staging, lines = make_table(dice, f"t{number}", dice.pick(sizes))
        tables.append(table)
        common.append(staging)
        twin += lines
    for number in range(5):
        with suppress(TooLargeError):
            context = outermost(Dice(Record(), f"view {seed} {number}"), tables, 100)
            view = query(context.deeper())
            if max(context.rescans) > MOST_PARALLEL_RESCANS:
                continue
            twin.append(f"CREATE VIEW v{number} AS {view.sql}")
            tables.append(replace(view, sql=f"v{number}"))
    for method in ("heap", "flake"):
        common += [f"CREATE SCHEMA on_{method}", side_settings(method), *twin]
    return Schema(locale, ";\n".join(common), tables)


def side_settings(method: str) -> str:
    return f"SET search_path = on_{method}, public; SET default_table_access_method = {method}"
