"""The ways in which a query is run: by itself, prepared, as a cursor, or to change a table."""

from dataclasses import dataclass, replace
from itertools import count

from dice import Dice
from expressions import FALLIBLE_FORMS, TOO_MANY_ROWS, condition, expression
from model import OUTERMOST, Context, Relation, TooLargeError, Value, listed, scope_of
from queries import filtered, query, select, selected
from sources import derived, equalities
from values import TYPES, some_value

MOST_PARALLEL_RESCANS = 45


@dataclass(frozen=True)
class Step:
    sql: str
    order: tuple[int, ...] = ()


@dataclass(frozen=True)
class Case:
    """Steps that run in one transaction, which is then rolled back."""

    steps: list[Step]
    failure: str = ""  # The SQLSTATE that a step may raise.
    is_large: bool = False
    rescans: int = 1

    def script(self) -> str:
        return "".join(f"{step.sql};\n" for step in self.steps)


def plain(context: Context) -> Case:
    made = query(context)
    return Case([Step(made.sql, made.order)])


def fallible(context: Context) -> Case:
    """Which rows reach a condition or a subquery in FROM depends on the plan, as does which row
    fails first. So only the outermost select list can fail, with its aggregates' and window
    functions' arguments and its aggregating subqueries, and all with one SQLSTATE."""
    failure = context.dice.pick(list(FALLIBLE_FORMS))
    is_serial = failure == TOO_MANY_ROWS or context.dice.chance(0.4)
    made = query(replace(context, failure=failure, is_serial=is_serial))
    steps = [Step("SET LOCAL max_parallel_workers_per_gather = 0")] * is_serial
    return Case([*steps, Step(made.sql, made.order)], failure)


def shared_cte(context: Context) -> Case:
    """Reads one CTE several times. Mostly, each reader gets a copy where that is allowed."""
    dice, name = context.dice, context.name("w")
    inner = replace(context, depth=dice.pick([0, 0, 0, 1]), cost=0)
    if dice.chance(0.3):
        cte = query(inner)
    else:  # Most computed columns could fail, as far as flake can tell.
        body = filtered(inner)
        cte = selected("", dice.sample(body.scope.values, 5) + (body.key or []), body)
    failure = dice.pick(["", "", "", "22012"])
    tables = [replace(cte, sql=name)] * 30 + context.tables
    for _ in range(20):
        made = select(replace(context, tables=tables, failure=failure), None, "")
        if made.sql.count(f"{name} AS r") > 1:
            steps = [Step("SET LOCAL flake.debug_copy_ctes = on")] * dice.chance(0.8)
            sql = f"WITH {name} AS ({cte.sql}) {made.sql}"
            return Case([*steps, Step(sql, made.order)], failure)
    raise TooLargeError


def prepared(context: Context) -> Case:
    dice = context.dice
    types = [TYPES["i"]]
    made = query(replace(context, parameters=types))
    steps = [
        Step(f"SET LOCAL plan_cache_mode = {dice.pick(['force_generic_plan'] * 3 + ['auto'])}"),
        Step(f"PREPARE p ({', '.join(type_.sql for type_ in types)}) AS {made.sql}"),
    ]
    for _ in range(2):
        arguments = ", ".join(some_value(dice, type_) for type_ in types)
        steps.append(Step(f"EXECUTE p ({arguments})", made.order))
    return Case(steps)


def cursor(context: Context) -> Case:
    dice = context.dice
    made = query(context, None, "sorted")
    moves = ["FORWARD 3", "NEXT", "FORWARD 40"]
    scrolls = dice.chance(0.6)
    if scrolls:
        moves += ["BACKWARD 2", "ABSOLUTE 2", "LAST", "BACKWARD ALL", "FIRST"]
    steps = [Step(f"DECLARE c {'SCROLL' if scrolls else 'NO SCROLL'} CURSOR FOR {made.sql}")]
    steps += [Step(f"FETCH {dice.pick(moves)} FROM c", made.order) for _ in dice.times(1, 2, 4)]
    if dice.chance(0.3):
        steps.append(Step(query(context.deeper()).sql))
    steps += [Step("FETCH ALL FROM c", made.order) for _ in dice.times(1, 1, 0)]
    return Case(steps)


def create_table_as(context: Context) -> Case:
    return Case([Step(f"CREATE TABLE made AS {query(context).sql}"), Step("TABLE made")])


def refill(context: Context) -> Case:
    """A table that a query has made loses a column, and gets the query's rows again."""
    dice, made = context.dice, query(context)
    names = [column.sql for column in made.columns]
    names.insert(dice.below(len(names) + 1), "0 AS gone")
    data = dice.pick(["DATA", "NO DATA"])
    steps = [
        f"CREATE TABLE made AS SELECT {', '.join(names)} FROM ({made.sql}) AS q WITH {data}",
        "ALTER TABLE made DROP gone",
        f"INSERT INTO made {made.sql}",
        "TABLE made",
    ]
    return Case([Step(sql) for sql in steps])


def target_table(context: Context) -> Relation:
    tables = [table for table in context.tables if table.sql.startswith("t")]
    return context.dice.pick([table for table in tables if table.rows <= context.limit])


def assignable(table: Relation) -> list[Value]:
    """The columns that hold any value of their kind."""
    return [column for column in table.columns if column.sql not in ("id", "i", "s", "m", "r", "v")]


def insert(context: Context) -> Case:
    table = target_table(context)
    columns = context.dice.sample(assignable(table), 3)
    rows = query(context, [column.kind for column in columns])
    sql = f"INSERT INTO {table.sql} ({listed(columns)}) {rows.sql}"
    return Case([Step(sql), Step(f"TABLE {table.sql}")])


def change(context: Context) -> Case:
    """Of several partners, UPDATE takes any, so it sets only what the row itself determines."""
    dice = context.dice
    table = target_table(context)
    target = table.aliased(context.name("r"), table.sql)
    other = derived(context, query(context.deeper()))
    pairs = equalities(context, target, other)
    on = " AND ".join(f"{ours.sql} = {theirs.sql}" for ours, theirs in pairs)
    both = scope_of(context.deeper(), replace(target, columns=target.columns + other.columns))
    is_unique = other.key is not None and all(
        any(theirs == value and ours.kind == value.kind for ours, theirs in pairs)
        for value in other.key
    )
    column = dice.pick(assignable(table))
    known = both if is_unique else scope_of(context.deeper(), target)
    assignment = f"SET {column.sql} = {expression(known, column.kind, 1).sql}"
    returning = f" RETURNING {listed(target.columns[:3])}" if dice.chance(0.3) else ""
    test = f" AND {condition(both)}" if dice.chance(0.4) else ""
    failure = ""
    if dice.chance(0.4):
        # MERGE fails at a row's second partner, if it has acted on an earlier one.
        test = f" AND {condition(known)}" if dice.chance(0.4) else ""
        action = "DELETE" if dice.chance(0.25) else f"UPDATE {assignment}"
        value = expression(scope_of(context.deeper(), other), column.kind, 1)
        sql = f"MERGE INTO {target.sql} USING {other.sql} ON {on} WHEN MATCHED{test} THEN {action}"
        if dice.chance(0.7):
            sql += f" WHEN NOT MATCHED THEN INSERT ({column.sql}) VALUES ({value.sql})"
        failure = "" if is_unique else TOO_MANY_ROWS
    elif dice.chance(0.3):
        sql = f"DELETE FROM {target.sql} USING {other.sql} WHERE {on}{test}{returning}"
    else:
        sql = f"UPDATE {target.sql} {assignment} FROM {other.sql} WHERE {on}{test}{returning}"
    return Case([Step(sql), Step(f"TABLE {table.sql}")], failure)


MAKERS = [plain] * 34 + [shared_cte] * 2 + [fallible] * 6 + [prepared, prepared, cursor, cursor]
MAKERS += [change, change, insert, insert, create_table_as, refill]


def outermost(dice: Dice, tables: list[Relation], limit: int) -> Context:
    return Context(dice, count(1), tables, [1], query, depth=OUTERMOST, limit=limit)


def make_case(dice: Dice, tables: list[Relation]) -> Case:
    is_large = dice.chance(0.04)
    limit = 6000 if is_large else dice.pick([50] * 4 + [150] * 5 + [400] * 3)
    context = replace(outermost(dice, tables, limit), cost=0.4 * dice.chance(0.2))
    case = dice.pick(MAKERS)(context)
    return replace(case, is_large=is_large, rescans=max(context.rescans))
