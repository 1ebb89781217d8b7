"""What the generator knows about the things that it has made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from dice import Dice
from values import RESPELLINGS, Type

MANY = 10**9
OUTERMOST = 2  # The depth of a statement's own query.


class TooLargeError(Exception):
    """The statement would take too long, so another is made."""


@dataclass(frozen=True, slots=True)
class Value:
    sql: str
    kind: str
    exact: bool = False  # Known to spell equal values alike. Only some kinds ever do not.
    repeats: int = MANY  # About the most rows that have one value.

    @property
    def is_ambiguous(self) -> bool:
        return self.kind in RESPELLINGS and not self.exact

    def respelled(self) -> "Value":
        """The same, whichever of several equal values the server came to choose."""
        if not self.is_ambiguous:
            return self
        return Value(RESPELLINGS[self.kind].format(self.sql), self.kind, True, self.repeats)

    def named(self, sql: str) -> "Value":
        return Value(sql, self.kind, self.exact, self.repeats)


@dataclass(frozen=True, slots=True)
class Relation:
    """A table, an item of FROM, or a query. A query's columns are named c1, c2 and so on."""

    sql: str
    columns: list[Value]
    rows: int  # About the most that it has.
    key: list[Value] | None = None  # Values that no two rows share.
    order: tuple[int, ...] = ()  # The columns whose sequence a query defines.

    def aliased(self, alias: str, sql: str) -> "Relation":
        def qualified(values: list[Value]) -> list[Value]:
            return [value.named(f"{alias}.{value.sql}") for value in values]

        key = None if self.key is None else qualified(self.key)
        return Relation(f"{sql} AS {alias}", qualified(self.columns), self.rows, key)


@dataclass(frozen=True, slots=True)
class Context:
    """Where in a statement something is being made."""

    dice: Dice
    names: Iterator[int]
    tables: list[Relation]
    rescans: list[int]  # How often each correlated query of the statement may be run.
    # Makes a query. Expressions and FROM items hold queries, as queries hold them.
    query: Callable[..., Relation]
    depth: int  # How many more levels of queries may follow.
    limit: int  # The most rows that a relation should have.
    loops: int = 1  # How often this may be run.
    outer: tuple[Value, ...] = ()  # The columns of outer queries that WHERE may refer to.
    failure: str = ""  # The SQLSTATE that an expression may raise here.
    is_serial: bool = False  # There are no workers, before which subqueries may run unasked.
    cost: float = 0  # The chance that an integer comes from a PL/pgSQL function.
    may_be_volatile: bool = True
    parameters: list[Type] | None = None  # Those of a prepared statement.

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.names)}"

    def infallible(self) -> "Context":
        return replace(self, failure="") if self.failure else self

    def deeper(self) -> "Context":
        return replace(self, depth=self.depth - 1, failure="", outer=())


@dataclass(frozen=True, slots=True)
class Scope:
    """What an expression is made of."""

    context: Context
    values: list[Value]
    rows: int
    referable: list[Value]  # The columns that a subquery may refer to.

    @property
    def dice(self) -> Dice:
        return self.context.dice

    def infallible(self) -> "Scope":
        return replace(self, context=self.context.infallible()) if self.context.failure else self

    def without_subqueries(self) -> "Scope":
        return replace(self, context=replace(self.context, depth=0))


def scope_of(context: Context, relation: Relation) -> Scope:
    return Scope(context, relation.columns, relation.rows, relation.columns)


def listed(values: list[Value]) -> str:
    return ", ".join(value.sql for value in values)
