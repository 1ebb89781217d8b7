"""Aggregates and window functions whose results do not depend on the order of the rows."""

from dice import part
from expressions import any_value, expression, fill, predicate, some_keys, sort_key, sort_keys
from model import OUTERMOST, Scope, Value, listed

DEFINITIONS = """
CREATE FUNCTION sorted(anyarray) RETURNS text LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE STRICT
    AS 'BEGIN RETURN ARRAY(SELECT x::text COLLATE "C" FROM unnest($1) AS x ORDER BY 1); END';
CREATE FUNCTION mix(state int8, x int8) RETURNS int8 LANGUAGE sql IMMUTABLE
    RETURN (state * 31 + coalesce(x % 1000, 7)) % 1000003;
CREATE AGGREGATE checksum(int8) (sfunc = mix, stype = int8, initcond = 1);
CREATE AGGREGATE serial_sum(numeric) (sfunc = numeric_add, stype = numeric);
CREATE AGGREGATE parallel_xor(int8)
    (sfunc = int8xor, stype = int8, combinefunc = int8xor, parallel = safe);
CREATE FUNCTION costly(x int8) RETURNS int8 LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS '
BEGIN
    FOR round IN 1 .. CASE WHEN x % 8 = 1 THEN 40 ELSE 1 END LOOP
        x := (x % 1000 * 7 + 3) % 13;
    END LOOP;
    RETURN x;
END';
CREATE FUNCTION costly_text(x text) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE STRICT
    COST 5000 AS 'BEGIN RETURN left(x, costly(length(x))::int); END';
CREATE FUNCTION restless(x int8) RETURNS int8 LANGUAGE plpgsql VOLATILE PARALLEL SAFE
    AS 'BEGIN RETURN coalesce(costly(x), -1); END';
CREATE FUNCTION picky(x int8) RETURNS int8 LANGUAGE plpgsql STABLE PARALLEL SAFE
    AS 'BEGIN IF x = 9 THEN RAISE $$refused$$; END IF; RETURN costly(x); END';
CREATE FUNCTION restless_picky(x int8) RETURNS int8 LANGUAGE plpgsql VOLATILE PARALLEL SAFE
    AS 'BEGIN RETURN picky(x); END';
"""

# Each is a result's kind, a call, and what goes around the call and its FILTER or OVER.
PLAIN_AGGREGATES = [
    ("int", "count(*)", "{}"),
    ("int", "count(*)", "{}"),
    ("numeric", "sum({int})", "({})::numeric"),
    ("numeric", "sum({int})", "({})::numeric"),
    ("numeric", "sum({numeric})", "{}"),
    ("numeric", "sum({numeric})", "{}"),
    ("numeric", "avg({int})", "{}"),
    ("numeric", "avg({numeric})", "{}"),
    ("numeric", "var_samp({numeric})", "{}"),
    ("numeric", "stddev_pop({int})", "{}"),
    ("numeric", "serial_sum({numeric})", "{}"),
    ("eighths", "sum({eighths})", "{}"),
    ("float", "avg({eighths})", "{}"),
    ("interval", "sum({interval})", "{}"),
    ("int", "bit_or({int})", "{}"),
    ("int", "parallel_xor({int})", "{}"),
    ("int", "regr_count({eighths}, {eighths})", "{}"),
    ("int", "string_agg({text}, ', ')", "length({})"),
    ("text", "array_agg({int})", '(sorted({}) COLLATE "default")'),
    ("text", "array_agg({text})", '(sorted({}) COLLATE "default")'),
    ("bool", "bool_and({bool})", "{}"),
    ("bool", "bool_or({bool})", "{}"),
    # The last digits of these do depend on the order.
    ("bool", "stddev_samp({eighths})", "({} > pi() / 4)"),
    ("bool", "covar_pop({eighths}, {eighths})", "({} > pi() / 40)"),
]
ORDERED_KINDS = {"int", "numeric", "float", "eighths", "text", "local", "caseless", "char", "time"}
ORDERED_KINDS |= {"interval", "array"}
RANKINGS = [
    ("rank", "int"),
    ("dense_rank", "int"),
    ("percent_rank", "float"),
    ("cume_dist", "float"),
]
RANGE_OFFSETS = {
    "int": ["1", "0", "3", "20"],
    "numeric": ["1", "0", "0.25", "2.5"],
    "float": ["1", "0.1"],
    "time": ["interval '1 day'", "interval '36 hours'", "interval '1 month'"],
}


def filter_clause(scope: Scope) -> str:
    """Not for a window function of groups, since FILTER cannot hold an aggregate."""
    has_filter = scope.referable and scope.dice.chance(0.15)
    return f" FILTER (WHERE {predicate(scope)})" if has_filter else ""


@part
def plain_aggregate(scope: Scope, kind: str | None, over: str = "") -> Value | None:
    """Of a kind, if that has any."""
    dice = scope.dice
    ending = filter_clause(scope) + over
    choices = [choice for choice in PLAIN_AGGREGATES if kind in (None, choice[0])]
    if choices and not dice.chance(0.35):
        kind, call, around = dice.pick(choices)
        return Value(around.format(fill(scope, call, 1) + ending), kind)
    value = expression(scope, kind, 1) if kind else any_value(scope)
    if value.kind in ORDERED_KINDS and (kind or not dice.chance(0.25)):
        call = f"{dice.pick(['min', 'max'])}({value.sql}){ending}"
        return Value(call, value.kind, value.exact).respelled()
    return None if kind else Value(f"count({value.sql}){ending}", "int")


def distinct_aggregate(scope: Scope) -> Value:
    value = any_value(scope)
    ending = filter_clause(scope)
    if value.kind in ("int", "numeric") and scope.dice.chance(0.4):
        call = f"{scope.dice.pick(['sum', 'avg'])}(DISTINCT {value.respelled().sql}){ending}"
        return Value(f"({call})::numeric", "numeric")
    if value.kind != "array" and scope.dice.chance(0.15):
        return as_text(f"array_agg(DISTINCT {value.respelled().sql}){ending}")
    return Value(f"count(DISTINCT {value.sql}){ending}", "int")


def as_text(sql: str) -> Value:
    return Value(f'(({sql})::text COLLATE "default")', "text")


def ordered_aggregate(scope: Scope) -> Value:
    """The aggregated value is the last sort key, so that rows that tie are alike."""
    dice = scope.dice
    plain = scope.without_subqueries()
    kind, call = dice.pick(
        [
            ("int", "array_agg({})"),
            ("int", "checksum({})"),
            ("text", "string_agg({}, '/')"),
            ("numeric", "jsonb_agg({})"),
            ("local", "array_agg({})"),
            ("int", "jsonb_object_agg(coalesce({0} % 4, 9), {0})"),
        ]
    )
    value = expression(plain, kind, 1).respelled()
    if dice.chance(0.25):
        function = dice.pick(["mode()", "percentile_disc(0.3)"])
        order = sort_key(scope, value.sql)
        return Value(f"{function} WITHIN GROUP (ORDER BY {order}){filter_clause(scope)}", kind)
    order = sort_keys(scope, [*some_keys(scope, 0, 1, 2), value])
    return as_text(f"{call.format(value.sql)[:-1]} ORDER BY {order}){filter_clause(scope)}")


@part
def aggregate(scope: Scope, kind: str | None = None) -> Value:
    """Perhaps of another kind than the one asked for."""
    if scope.context.depth < OUTERMOST:
        # Through a subquery, the aggregate could come to belong to an outer query.
        scope = scope.without_subqueries()
    if not kind and scope.dice.chance(0.3):
        return ordered_aggregate(scope) if scope.dice.chance(0.4) else distinct_aggregate(scope)
    return plain_aggregate(scope, kind) or distinct_aggregate(scope)


def frame(scope: Scope, mode: str, offsets: list[str]) -> str:
    dice = scope.dice
    bounds = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING"]
    bounds = [bound for bound in [*bounds, "UNBOUNDED FOLLOWING"] if offsets or "{}" not in bound]
    start = dice.below(len(bounds) - 1)
    end = dice.pick(bounds[max(start, 1) :])
    sql = f" {mode} BETWEEN {bounds[start]} AND {end}"
    exclusion = dice.pick(["CURRENT ROW", "GROUP", "TIES"]) if dice.chance(0.2) else ""
    sql = sql.format(*(dice.pick(offsets) for _ in range(sql.count("{}"))))
    return f"{sql} EXCLUDE {exclusion}" if exclusion else sql


def dominant_key(scope: Scope) -> Value:
    """One value, or NULL, has most rows."""
    number = expression(scope.infallible(), "int", 0).sql
    common = scope.dice.pick(["0", "NULL"])
    return Value(f"(CASE WHEN {number} % 8 = 3 THEN {number} ELSE {common} END)", "int")


class Window:
    """Only a window that sorts by a key tells peers apart, as ROWS, lag and their kin need."""

    def __init__(self, scope: Scope, key: list[Value] | None) -> None:
        self.scope, self.dice = scope, scope.dice
        partition = some_keys(scope, 0, 1, 1, 1, 2)
        if self.dice.chance(0.25):
            partition = [dominant_key(scope)]
        self.order = some_keys(scope, 0, 1, 1, 1, 2)
        self.is_total = key is not None and self.dice.chance(0.6)
        if key and self.is_total:
            self.order += key
        self.sql = f"PARTITION BY {listed(partition)}" if partition else ""
        if self.order:
            self.sql += f" ORDER BY {sort_keys(scope, self.order)}"

    def framed(self) -> str:
        counts = ["1", "0", "2", "5", "1000"]
        offsets = RANGE_OFFSETS.get(self.order[0].kind, []) if len(self.order) == 1 else []
        modes = [("RANGE", offsets)] * (3 if offsets else 1)
        modes += [("GROUPS", counts)] * bool(self.order) + [("ROWS", counts)] * 3 * self.is_total
        # PostgreSQL aggregates most moving frames anew for each row.
        if self.scope.rows**2 * self.scope.context.loops > 40000 or not self.dice.chance(0.7):
            return f" OVER ({self.sql})"
        return f" OVER ({self.sql}{frame(self.scope, *self.dice.pick(modes))})"

    def positional(self) -> Value:
        dice, scope = self.dice, self.scope
        form = dice.below(5)
        if form == 0:
            return Value(f"{dice.pick(['row_number()', 'ntile(3)'])} OVER ({self.sql})", "int")
        value = any_value(scope)
        if form <= 2:
            arguments = [value.sql]
            if dice.chance(0.5):
                arguments.append(fill(scope, dice.pick(["2", "0", "-1", "({int} % 3)::int"]), 0))
                arguments += [expression(scope, value.kind, 0).sql for _ in dice.times(0, 1)]
            call = f"{dice.pick(['lag', 'lead'])}({', '.join(arguments)}) OVER ({self.sql})"
            return Value(call, value.kind)
        call = dice.pick(["first_value({})", "last_value({})", "nth_value({}, 2)"])
        return Value(call.format(value.sql) + self.framed(), value.kind)

    @part
    def function(self) -> Value:
        dice = self.dice
        if self.is_total and dice.chance(0.5):
            return self.positional()
        if dice.chance(0.7):
            over = self.framed()
            # An array or a string for each row would grow with the square of the rows.
            kind = dice.pick(["int", "numeric", "time"]) if self.scope.rows > 200 else None
            return plain_aggregate(self.scope, kind, over) or Value(f"count(*){over}", "int")
        name, kind = dice.pick(RANKINGS)
        return Value(f"{name}() OVER ({self.sql})", kind)


@part
def window_functions(scope: Scope, key: list[Value] | None) -> list[Value]:
    window = Window(scope.without_subqueries(), key)
    return [window.function() for _ in scope.dice.times(1, 1, 2, 3)]
