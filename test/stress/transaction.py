"""What an action needs to know of the transaction that it runs in."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from keys import Keys, KeySpace, shared_keys
from session import Session


@dataclass
class Transaction:
    session: Session
    random: Random
    done: Counter[str]
    space: KeySpace
    writer: int = 0  # From 1 on.

    # Its snapshot may be older than a TRUNCATE or an ALTER TABLE that rewrites. Then, on heap too,
    # it can collide with rows that it does not see.
    may_be_blind: bool = False

    may_use_indexes: bool = True

    def own_keys(self) -> Keys:
        return self.space.own_keys(self.random, self.writer)

    def any_keys(self) -> Keys:
        return shared_keys(self.random) if self.random.random() < 0.3 else self.own_keys()

    def salt(self) -> int:
        return self.random.randrange(1, 1000)

    def do_one_of(self, actions: "Actions") -> None:
        (action,) = self.random.choices(list(actions), list(actions.values()))
        action(self)
        self.done[action.__name__] += 1


# Each with its weight.
Actions = dict[Callable[[Transaction], None], float]
