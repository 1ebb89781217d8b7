"""Random choices that are recorded, so that a statement can be made again with simpler ones.

A draw of zero is the simplest choice everywhere. Each part of a statement records its draws apart,
so simplifying one part leaves the others as they were.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

T = TypeVar("T")
Maker = TypeVar("Maker", bound=Callable[..., Any])


@dataclass(slots=True)
class Record:
    draws: list[float] = field(default_factory=list)
    parts: list["Record"] = field(default_factory=list)


class Dice:
    """Replays a record. Past its end, it draws from the seed, or zeros if there is none."""

    def __init__(self, record: Record, seed: str | None) -> None:
        self._fresh = random.Random(seed).random if seed else float
        self.record = record
        self.draws = self.parts = 0

    def draw(self) -> float:
        draws = self.record.draws
        if self.draws == len(draws):
            draws.append(self._fresh())
        self.draws += 1
        return draws[self.draws - 1]

    def below(self, limit: int) -> int:
        return int(self.draw() * limit)

    def chance(self, probability: float) -> bool:
        return self.draw() >= 1 - probability

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.draw() * len(choices))]

    def times(self, *counts: int) -> range:
        return range(self.pick(counts))

    def sample(self, choices: Sequence[T], count: int) -> list[T]:
        left = list(choices)
        return [left.pop(self.below(len(left))) for _ in range(min(count, len(left)))]


def part(make: Maker) -> Maker:
    """Gives a function its own record. Its first argument has the dice."""

    @wraps(make)
    def make_part(holder: Any, *arguments: Any, **options: Any) -> Any:
        dice = holder.dice
        record, draws, parts = dice.record, dice.draws, dice.parts
        if parts == len(record.parts):
            record.parts.append(Record())
        dice.record, dice.draws, dice.parts = record.parts[parts], 0, 0
        made = make(holder, *arguments, **options)
        dice.record, dice.draws, dice.parts = record, draws, parts + 1
        return made

    return cast(Maker, make_part)


def simplify(record: Record, still_fails: Callable[[], bool]) -> None:
    """Tries each simpler choice in place, and keeps those after which the test still fails."""

    def attempt(items: list[T], place: int, simpler: Iterator[T]) -> None:
        original = items[place]
        for items[place] in simpler:
            if still_fails():
                return
        items[place] = original

    for place, inner in enumerate(record.parts):
        attempt(record.parts, place, iter([Record(), *inner.parts]))
    for place, draw in enumerate(record.draws):
        if draw:
            attempt(record.draws, place, iter([0.0]))
    for inner in record.parts:
        simplify(inner, still_fails)
