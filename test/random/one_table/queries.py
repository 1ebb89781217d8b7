"""Queries over the tables of data.py."""

import data

COLUMNS = {
    "int": ["id", "s", "i", "b"],
    "float": ["r", "f"],
    "numeric": ["m", "n"],
    "time": ["d", "ts", "tz"],
    "text": ["t", "v", "c::text"],
    "bool": ["ok"],
}

# {kind} stands for an expression of that kind.
SAFE = {
    "int": ["length({text})", "strpos({text}, 'b')", "({int} % 7)", "{bool}::int", "({int} / 3)"],
    "float": ["{int}::float8", "(-{float})", "abs({float})", "floor({float})"],
    "numeric": [
        "({numeric} + {numeric})",
        "({numeric} * {numeric})",
        "({numeric} - {int})",
        "round({numeric}, 1)",
        "{int}::numeric",
        "({numeric} / 7)",
        "extract(year FROM {time})",
    ],
    "time": ["date_trunc('day', {time})", "date_trunc('hour', {time})", "{time}::date"],
    "text": [
        "upper({text})",
        "({text} || {text})",
        "substr({text}, 2, 3)",
        "left({text}, 4)",
        "{int}::text",
        "(j ->> 'w')",
        "regexp_replace({text}, '[0-9]', '', 'g')",
        "concat({text}, {int})",
        "concat_ws({text}, {numeric}, {text})",
        "md5({text})::uuid::text",
        "initcap(lpad({text}, 9, {text}))",
        "(ARRAY['a', NULL, 'c'])[{int} % 5]",
    ],
    "bool": [
        "({bool} AND {bool})",
        "({bool} OR {bool} OR {bool})",
        "(NOT {bool})",
        "({bool} IS NOT TRUE)",
        "({bool} IS FALSE)",
        "({numeric} < {numeric})",
        "({int} >= {int})",
        "({text} = {text})",
        "({time} <= {time})",
        "({float} > {float})",
        "({int} IS DISTINCT FROM {int})",
        "({text} IS NULL)",
        "({text} ~ '^k.*7')",
        "({text} LIKE '%1%a%')",
        "({numeric} IN (1.00, 0.5, 12, NULL))",
        "({int} NOT IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10))",
    ],
}
FALLIBLE = {
    "int": ["({int} + {int})", "({int} * {int})", "({int} / {int})", "{numeric}::int", "v::int"],
    "float": ["({float} + {float})", "({float} * {float})", "({float} / {float})"],
    "numeric": ["({numeric} / {numeric})", "{numeric}::numeric(8,1)", "({numeric} % {int})"],
    "time": ["({time} + interval '1 mon 3 hours')", "(d + s)"],
    "text": ["substr({text}, 1, s)"],
    "bool": ["(100 / {int} > 3)"],
}
ANY_KIND = [
    "CASE WHEN {bool} THEN {same} ELSE {same} END",
    "CASE WHEN {bool} THEN {same} WHEN {bool} THEN {same} END",
    "CASE {int} WHEN 1 THEN {same} WHEN 2 THEN {literal} ELSE {same} END",
    "CASE WHEN {bool} THEN {literal} WHEN {bool} THEN {literal} ELSE {literal} END",
    "coalesce({same}, {same}, {literal})",
    "nullif({same}, {literal})",
    "greatest({same}, {same})",
]
LITERAL_COLUMNS = {
    "int": "i",
    "float": "f",
    "numeric": "n",
    "time": "ts",
    "text": "v",
    "bool": "ok",
}

# What a column is compared with: its own values, and those of related types.
RELATIVES = [["s", "i", "b", "m", "n", "f", "r"], ["d", "ts", "tz"], ["t", "v", "c"]]
VIEWS = {
    "ts": ["ts::date", "date_trunc('day', ts)", "ts::timestamptz"],
    "tz": ["tz::date", "date_trunc('month', tz)", "tz::timestamp", "date_trunc('hour', tz)"],
    "d": ["d::timestamp", "date_trunc('week', d)"],
    "t": ['t COLLATE "C"', "t COLLATE public.english"],
    "e": ['e COLLATE "C"'],
    "m": ["m::float8"],
}


class Generator:
    """If "in_order" is false, results must not depend on the order in which rows are seen."""

    def __init__(self, rng, table, extremes, in_order):
        self.rng = rng
        self.table = table
        self.extremes = extremes
        self.in_order = in_order
        self.may_fail = False

    def literal(self, column):
        kind = "int" if column == "id" else data.COLUMNS[column].split()[0]
        column = "i" if column == "id" else column
        if column in data.EXTREMES and self.rng.random() < 0.1:
            value = self.rng.choice(data.EXTREMES[column])
        else:
            limit = self.rng.choice([12, 12, 900, 12000])
            value = data.ORDINARY[column](self.rng.randrange(-3, limit))
        return f"'{value}'::{kind}"

    def comparison(self):
        """One that min-max zones can answer."""
        rng = self.rng
        column = rng.choice([name for name in data.COLUMNS if name != "j"])
        family = next((names for names in RELATIVES if column in names), [column])
        other = column if rng.random() < 0.6 else rng.choice(family)
        left = rng.choice(VIEWS[column]) if column in VIEWS and rng.random() < 0.3 else column
        operator = rng.choice(["=", "<>", "<", "<=", ">", ">="])
        members = [self.literal(other) for _ in range(rng.choice([1, 3, 12]))]
        members += ["NULL"] * (rng.random() < 0.2)
        forms = [
            f"{left} {operator} {members[0]}",
            f"{members[0]} {operator} {left}",
            f"{left} {operator} (SELECT {members[0]})",
            f"{left} BETWEEN {members[0]} AND {self.literal(other)}",
            f"{left} {rng.choice(['IN', 'NOT IN'])} ({', '.join(members)})",
            f"{left} {operator} {rng.choice(['ANY', 'ALL'])} (ARRAY[{', '.join(members)}])",
            f"{left} IS {rng.choice(['', 'NOT '])}NULL",
        ]
        if column in ("t", "e", "v", "c"):
            pattern = rng.choice(["k10%", "k101_3%", "ab%", "ab", "b\\%%", "%", "mmm%", "é%"])
            forms += [f"{column} {rng.choice(['', 'NOT '])}LIKE '{pattern}'"] * 3
        return f"({rng.choice(forms)})"

    def expression(self, kind, depth):
        rng = self.rng
        if kind == "bool" and rng.random() < 0.4:
            return self.comparison()
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(COLUMNS[kind])
        forms = SAFE[kind] + ANY_KIND[: rng.choice([0, len(ANY_KIND)])]
        forms += FALLIBLE[kind] * self.may_fail
        generator = self

        class Holes(dict):
            def __missing__(self, hole):
                if hole == "literal":
                    return generator.literal(LITERAL_COLUMNS[kind])
                return generator.expression(kind if hole == "same" else hole, depth - 1)

        return f"({rng.choice(forms).format_map(Holes())})"

    def any_expression(self, depth=2):
        return self.expression(self.rng.choice(list(COLUMNS)), depth)

    def where(self):
        """Pruning may skip a row that would fail, so what can fail is kept from pruning."""
        rng = self.rng
        may_fail, self.may_fail = self.may_fail, False
        parts = [
            self.expression("bool", rng.choice([0, 1, 2])) for _ in range(rng.choice([1, 1, 2]))
        ]
        self.may_fail = may_fail
        condition = rng.choice([" AND ", " AND ", " OR "]).join(parts)
        if may_fail and rng.random() < 0.3:
            condition = f"CASE WHEN {condition} THEN {self.expression('bool', 2)} END"
        return f" WHERE {condition}" if rng.random() < 0.85 else ""

    def aggregate(self):
        rng = self.rng
        exact = self.expression(rng.choice(["int", "numeric"]), 2)
        forms = [
            "count(*)",
            f"count({self.any_expression()})",
            f"sum({exact})",
            f"avg({exact})",
            f"{rng.choice(['min', 'max'])}({rng.choice(['id', 'b', 'd', 'tz', 'c', 'e', 'iv'])})",
            f"{rng.choice(['min', 'max'])}({self.expression(rng.choice(list(COLUMNS)[:5]), 1)})",
            f"{rng.choice(['bool_and', 'bool_or'])}({self.expression('bool', 1)})",
            f"var_pop({rng.choice(['s', 'b', 'm'])})",
            "bit_or(i)",
            "sum(iv)",
        ]
        if self.in_order:
            forms += [f"{rng.choice(['sum', 'avg'])}({self.expression('float', 1)})"] * 2
        elif not self.extremes:
            forms += ["sum(f)", "avg(r)"]
        form = rng.choice(forms)
        return form + (
            f" FILTER (WHERE {self.expression('bool', 1)})" if rng.random() < 0.2 else ""
        )

    def key(self):
        if self.rng.random() < 0.5:
            return self.rng.choice(list(data.COLUMNS))
        return self.any_expression(self.rng.choice([1, 2]))

    def direction(self):
        return self.rng.choice(["", " DESC"]) + self.rng.choice(["", " NULLS FIRST", " NULLS LAST"])

    def grouping(self):
        rng = self.rng
        keys = [self.key() for _ in range(rng.choice([0, 0, 1, 1, 1, 2, 3]))]
        aggregates = [self.aggregate() for _ in range(rng.choice([1, 2, 4]))]
        top_n = keys and rng.random() < 0.2
        query = f"SELECT {', '.join(keys + aggregates)} FROM {self.table}{self.where()}"
        if keys:
            query += " GROUP BY " + ", ".join(str(place + 1) for place in range(len(keys)))
        if not self.may_fail and rng.random() < 0.2:
            query += " HAVING " + rng.choice(["count(*) > 1", "sum(m) < 50", "avg(i) > 3"])
        if top_n:
            order = rng.choice(["count(*)", "sum(n)", "max(f)"])
            query += f" ORDER BY {order}{self.direction()}, min(id) LIMIT {rng.choice([1, 20])}"
        return query

    def rows(self):
        rng = self.rng
        targets = ", ".join(self.any_expression() for _ in range(rng.choice([1, 3])))
        query = f"SELECT id, {targets} FROM {self.table}{self.where()}"
        ending = rng.choice(["all", "top", "first" if self.in_order else "top"])
        if ending == "top":
            order = rng.choice(["i", "b", "f", "n", "m", "tz", "e"])
            query += f" ORDER BY {self.table}.{order}{self.direction()}, {self.table}.id"
        if ending != "all":
            query += f" LIMIT {rng.choice([1, 5, 3000])} OFFSET {rng.choice([0, 2])}"
        return query

    def query(self):
        self.may_fail = self.rng.random() < 0.3
        return self.grouping() if self.rng.random() < 0.65 else self.rows()

    def change(self, number):
        """An INSERT, UPDATE or DELETE of a few or many rows. "number" keeps new ids unique."""
        rng = self.rng
        self.may_fail = False
        step = rng.choice([2, 10, 400, 3000])
        chosen = f"id % {step} = {rng.randrange(step)}"
        if rng.random() < 0.2:
            first = rng.randrange(9000)
            chosen = f"id BETWEEN {first} AND {first + rng.choice([0, 3, 2500])}"
        elif rng.random() < 0.5:
            chosen += f" AND {self.expression('bool', 1)}"
        columns = [name for name in data.COLUMNS if name != "id"]
        column = rng.choice([name for name in columns if name not in ("c", "v")])
        copies = f"SELECT id + {(number + 1) * 10000}, {', '.join(columns)} FROM {self.table}"
        forms = [
            f"DELETE FROM {self.table} WHERE {chosen}",
            f"UPDATE {self.table} SET {column} = {self.literal(column)} WHERE {chosen}",
            f"INSERT INTO {self.table} {copies} WHERE id < 10000 AND {chosen}",
        ]
        return f"{rng.choice(forms)} RETURNING id"
