"""Which items a statement touches.

Each writer has a range of keys to itself, in which no other transaction can change a statement's
outcome. One more range, a small one, is shared by all.
"""

from dataclasses import dataclass
from random import Random

SHARED_KEYS = 40


@dataclass(frozen=True)
class Keys:
    values: range | list[int]
    shared: bool

    def source(self) -> str:
        """An item of FROM, with one column: k."""
        if isinstance(self.values, range):
            return f"generate_series({self.values[0]}, {self.values[-1]}) k"
        return f"unnest({self._array()}) k"

    def match(self, column: str) -> str:
        if len(self.values) == 1:
            return f"{column} = {self.values[0]}"
        if isinstance(self.values, range):
            return f"{column} BETWEEN {self.values[0]} AND {self.values[-1]}"
        return f"{column} = ANY ({self._array()})"

    def _array(self) -> str:
        return f"ARRAY{list(self.values)}::int[]"


def _choose(random: Random, keys: range, count: int) -> range | list[int]:
    count = min(count, len(keys))
    if count < 30 and random.random() < 0.5:
        return random.sample(keys, count)
    first = random.randrange(len(keys) - count + 1)
    return keys[first : first + count]


@dataclass(frozen=True)
class KeySpace:
    writers: int
    keys_each: int  # Even, so that "id # 1" stays in its range.

    @property
    def end(self) -> int:
        return SHARED_KEYS + self.writers * self.keys_each

    def own_keys(self, random: Random, writer: int) -> Keys:
        """Half of the time they are among a few, so that a transaction meets its own changes."""
        keys = range(SHARED_KEYS, self.end)[(writer - 1) * self.keys_each :][: self.keys_each]
        if random.random() < 0.5:
            return Keys(_choose(random, keys[:30], random.choice([1, 1, 3, 20])), shared=False)
        count = random.choice([1, 1, 1, 5, 20, 64, 65, 200, 1200])
        return Keys(_choose(random, keys, count), shared=False)


def shared_keys(random: Random) -> Keys:
    return Keys(_choose(random, range(SHARED_KEYS), random.choice([1, 1, 2, 8])), shared=True)
