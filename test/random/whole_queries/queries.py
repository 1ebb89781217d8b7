"""Queries whose rows are defined, and whose order is as far as Relation.order says."""

from dataclasses import dataclass, field, replace

from dice import part
from expressions import (
    any_value,
    condition,
    correlation,
    expression,
    predicate,
    some_keys,
    sort_key,
    sort_keys,
)
from functions import aggregate, window_functions
from model import OUTERMOST, Context, Relation, Scope, Value, listed, scope_of
from sources import derived, source

SET_OPERATIONS = ["UNION ALL", "UNION ALL", "UNION", "UNION", "INTERSECT", "EXCEPT"]
SET_OPERATIONS += ["INTERSECT ALL", "EXCEPT ALL"]


@dataclass
class Body:
    """A query from its FROM on, and what its select list can be made of."""

    sql: str
    scope: Scope
    key: list[Value] | None
    # Aggregates, keys and window functions, which were made to be selected.
    wanted: list[Value] = field(default_factory=list)


@part
def filtered(context: Context) -> Body:
    dice = context.dice
    counts = [1, 1, 1, 2, 2, 2, 3, 4] if context.depth == OUTERMOST else [1, 1, 1, 1, 2]
    relation = source(context, *counts)
    scope = scope_of(context, relation)
    conditions = [
        correlation(scope.infallible()) for _ in dice.times(1, 1, 1, 1, 1, 2) if context.outer
    ]
    conditions += [condition(scope.infallible()) for _ in dice.times(0, 0, 0, 0, 0, 1, 1, 1, 2)]
    if dice.chance(0.06):
        # The planner leaves a constant column out of sorts. It is to be a key often.
        pinned = dice.sample([value for value in scope.values if value.kind == "int"], 1)
        conditions += [f"{value.sql} = {dice.below(3)}" for value in pinned]
        scope = replace(scope, values=scope.values + pinned * len(scope.values))
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return Body(f"FROM {relation.sql}{where}", scope, relation.key)


def grouping_sets(scope: Scope, keys: list[Value]) -> str:
    dice = scope.dice
    if dice.chance(0.5):
        subsets = [dice.sample(keys, dice.below(len(keys) + 1)) for _ in dice.times(1, 2, 3)]
        sets = dice.sample([keys, *subsets], len(subsets) + 1)
        return f"GROUPING SETS ({', '.join(f'({listed(subset)})' for subset in sets)})"
    common = dice.below(len(keys))
    varied = f"{dice.pick(['ROLLUP', 'CUBE'])} ({listed(keys[common:])})"
    return ", ".join([*(key.sql for key in keys[:common]), varied])


def fenced(body: Body) -> Body:
    """Hides which columns are equal or constant. Before version 18, PostgreSQL takes that to hold
    above grouping sets too, and then leaves keys out of sorts and windows."""
    context = body.scope.context
    inner = selected("", body.scope.values, body)
    fence = derived(context, replace(inner, sql=f"{inner.sql} OFFSET 0"))
    return Body(f"FROM {fence.sql}", scope_of(context, fence), fence.key)


@part
def grouped(scope: Scope, body: Body, kinds: list[str] | None) -> Body:
    dice, context = scope.dice, scope.context
    keys = some_keys(scope, 1, 1, 1, 0, 2, 2, 3)
    has_sets = bool(keys) and dice.chance(0.15)
    if has_sets:
        body = fenced(body)
        scope = body.scope
        keys = dice.sample(scope.values, len(keys))
    clause = grouping_sets(scope, keys) if has_sets else listed(keys)
    repeats = 1 if len(keys) == 1 and not has_sets else scope.rows
    values = [replace(key.respelled(), repeats=repeats) for key in keys]
    key = None if has_sets else values.copy()
    if has_sets and dice.chance(0.6):
        values.append(Value(f"grouping({listed(keys)})", "int"))
    values += [aggregate(scope, kind) for kind in kinds or []]
    values += [aggregate(scope) for _ in dice.times(1, 1, 2, 3, 0 if values else 5)]
    rows = scope.rows * (3 if has_sets else 1) if keys else 1
    after = Scope(context, values, rows, [])
    sql = f"{body.sql} GROUP BY {clause or '()'}"
    if not context.failure and dice.chance(0.2):
        sql += f" HAVING {predicate(after)}"
    return Body(sql, after, key, values)


def total(context: Context, kind: str) -> Relation:
    """At most one row, of a value that is made from aggregates."""
    body = filtered(context)
    values = [aggregate(body.scope, kind) for _ in context.dice.times(1, 1, 2)]
    scope = Scope(context, values, 1, [])
    target = expression(scope, kind, 1)
    # An aggregate in a subquery may be spelled like one of these.
    if "SELECT" in target.sql or not any(value.sql in target.sql for value in values):
        body.sql += " GROUP BY ()"
    if not context.failure and context.dice.chance(0.1):
        body.sql += f" HAVING {predicate(scope)}"
    return selected("", [target], Body(body.sql, scope, []))


def windowed(body: Body) -> Body:
    scope = body.scope
    functions = [f for _ in scope.dice.times(1, 1, 2) for f in window_functions(scope, body.key)]
    scope = replace(scope, values=scope.values + functions)
    return Body(body.sql, scope, body.key, body.wanted + functions)


@part
def select_list(scope: Scope, body: Body, kinds: list[str] | None) -> list[Value]:
    dice = scope.dice
    if kinds:
        return [expression(scope, kind, 1) for kind in kinds]
    targets = [value for value in body.wanted if not dice.chance(0.1)]
    counts = (0, 0, 1) if targets else (1, 2, 3, 5)
    targets += [any_value(scope, 2) for _ in dice.times(*counts)]
    if body.key and len(body.key) <= 3 and dice.chance(0.5):
        targets += [value for value in body.key if value not in targets]
    return targets


def selected(prefix: str, targets: list[Value], body: Body) -> Relation:
    columns = [target.named(f"c{place}") for place, target in enumerate(targets, 1)]
    items = ", ".join(f"{target.sql} AS c{place}" for place, target in enumerate(targets, 1))
    key = None
    if body.key is not None and all(value in targets for value in body.key):
        key = [columns[targets.index(value)] for value in body.key]
    return Relation(f"SELECT {prefix}{items} {body.sql}", columns, body.scope.rows, key)


def respelled(context: Context, query: Relation) -> Relation:
    """For a query that keeps any one of several equal rows, or sorts them in any order."""
    if not any(column.is_ambiguous for column in query.columns):
        return query
    inner = derived(context, query)
    body = Body(f"FROM {inner.sql}", scope_of(context, inner), None)
    result = selected("", [column.respelled() for column in inner.columns], body)
    return replace(
        result, key=query.key and [result.columns[query.columns.index(k)] for k in query.key]
    )


def limit_clause(context: Context, shape: str) -> str:
    dice = context.dice
    if shape == "first":
        return " LIMIT 1"
    if context.failure or not dice.chance(0.5):
        return ""
    offset = f" OFFSET {dice.pick([1, 3, 30])}" if dice.chance(0.25) else ""
    return f" LIMIT {dice.pick([3, 1, 1, 10, 10, 70, 2500, 0, 'ALL'])}{offset}"


def sorted_by_columns(context: Context, query: Relation, shape: str) -> Relation:
    """By all columns, or by some and then with every row that ties."""
    dice = context.dice
    query = respelled(context, query)
    scope = scope_of(context, query)
    places = dice.sample(range(len(query.columns)), len(query.columns))
    ending = limit_clause(context, shape)
    if not shape and dice.chance(0.3):
        places = places[: dice.pick([1, 2])]
        ending = ending and f" FETCH FIRST {dice.pick([1, 4, 20])} ROWS WITH TIES"
    keys = ", ".join(sort_key(scope, str(place + 1)) for place in places)
    return replace(query, sql=f"{query.sql} ORDER BY {keys}{ending}", order=tuple(places))


def sorted_by_key(body: Body, targets: list[Value], shape: str) -> Relation:
    scope, query = body.scope, selected("", targets, body)
    keys = sort_keys(scope, some_keys(scope, 1, 1, 2, 3) + (body.key or []))
    sql = f"{query.sql} ORDER BY {keys}{limit_clause(scope.context, shape)}"
    return replace(query, sql=sql, order=tuple(range(len(targets))))


def first_of_each(body: Body, targets: list[Value]) -> Relation:
    """By DISTINCT ON or by a rank. Rows that tie are alike in all that is selected."""
    scope = body.scope
    context, dice = scope.context, scope.dice
    keys, order = some_keys(scope, 1, 1, 2), some_keys(scope, 1, 1, 0, 2)
    if body.key is None or dice.chance(0.2):
        targets = [target.respelled() for target in targets]
        order += targets
    else:
        order += body.key or keys
    if dice.chance(0.5):
        query = selected(f"DISTINCT ON ({listed(keys)}) ", targets, body)
        return replace(query, sql=f"{query.sql} ORDER BY {sort_keys(scope, keys + order)}")
    function = dice.pick(["row_number", "row_number", "rank", "dense_rank"])
    window = f"PARTITION BY {listed(keys)} ORDER BY {sort_keys(scope, order)}"
    rank = Value(f"{function}() OVER ({window})", "int")
    ranked = derived(context, selected("", [*targets, rank], body))
    test = f"{ranked.columns[-1].sql} {dice.pick(['= 1', '= 1', '<= 1', '<= 3', '< 2', '= 2'])}"
    outer = Body(f"FROM {ranked.sql} WHERE {test}", scope_of(context, ranked), ranked.key)
    return selected("", ranked.columns[:-1], outer)


def set_operation(context: Context, kinds: list[str] | None) -> Relation:
    dice, inner = context.dice, replace(context.deeper(), outer=context.outer)
    first = query(inner, kinds)
    kinds = [column.kind for column in first.columns]
    sql, rows, picks_one = f"({first.sql})", first.rows, False
    for _ in dice.times(1, 1, 1, 2):
        operation, other = dice.pick(SET_OPERATIONS), query(inner, kinds)
        sql, rows = f"{sql} {operation} ({other.sql})", rows + other.rows
        picks_one |= operation != "UNION ALL"
    result = Relation(sql, [Value(column.sql, column.kind) for column in first.columns], rows)
    return respelled(context, result) if picks_one else result


def recursive(context: Context, name: str) -> tuple[str, Relation]:
    """Each step scans and joins its tables anew."""
    number = Value("c1", "int")
    step = replace(context.deeper(), loops=context.loops * 8, limit=min(context.limit, 60))
    table = source(step, 1, 1, 2)
    link = expression(scope_of(step, table).without_subqueries(), "int", 0)
    sql = (
        f"SELECT 1::int8 AS c1 UNION SELECT (({link.sql} % 8 + {name}.c1) % 8)::int8"
        f" FROM {name} JOIN {table.sql} ON {link.sql} % 3 = {name}.c1 % 3"
    )
    return f"({sql})", Relation(name, [number], 15, [number])


def with_ctes(context: Context, kinds: list[str] | None, shape: str) -> Relation:
    dice, definitions = context.dice, []
    for _ in dice.times(1, 1, 2):
        name = context.name("w")
        if dice.chance(0.08):
            sql, cte = recursive(context, name)
        else:
            cte = query(context.deeper())
            sql = f"{dice.pick(['', '', 'MATERIALIZED ', 'NOT MATERIALIZED '])}({cte.sql})"
        definitions.append(f"{name} AS {sql}")
        # Often enough to be read several times.
        context = replace(context, tables=[replace(cte, sql=name)] * 8 + context.tables)
    main = select(context, kinds, shape)
    return replace(main, sql=f"WITH RECURSIVE {', '.join(definitions)} {main.sql}")


def select(context: Context, kinds: list[str] | None, shape: str) -> Relation:
    dice = context.dice
    if kinds and shape == "total":
        return total(context, kinds[0])
    is_sorted = bool(shape) or dice.chance(0.4 if context.depth == OUTERMOST else 0.15)
    if not context.failure and context.depth > 0 and dice.chance(0.1):
        result = set_operation(context, kinds)
        return sorted_by_columns(context, result, shape) if is_sorted else result

    body = filtered(context)
    if dice.chance(0.35):
        body = grouped(body.scope, body, kinds)
    has_windows = dice.chance(0.18)
    if has_windows:
        body = windowed(body)
    targets = select_list(body.scope, body, kinds)
    if not context.failure and not has_windows and dice.chance(0.1):
        result = first_of_each(body, targets)
        if not is_sorted:
            return result
        inner = derived(context, result)
        body = Body(f"FROM {inner.sql}", scope_of(context, inner), inner.key)
        targets = inner.columns
    if not context.failure and dice.chance(0.1):
        result = selected("DISTINCT ", targets, body)
        result = respelled(context, replace(result, key=result.columns))
    elif not is_sorted:
        result = selected("", targets, body)
    elif body.key is not None and dice.chance(0.7):
        return sorted_by_key(body, targets, shape)
    else:
        result = selected("", [target.respelled() for target in targets], body)
    return sorted_by_columns(context, result, shape) if is_sorted else result


@part
def query(context: Context, kinds: list[str] | None = None, shape: str = "") -> Relation:
    """Has columns of these kinds, if any are given.

    A shape asks for more: "sorted" defines the order of all rows, "first" is the first row of
    that, and "total" is an aggregate of all rows.
    """
    if context.depth > 0 and context.dice.chance(0.1):
        return with_ctes(context, kinds, shape)
    return select(context, kinds, shape)
