"""The connections that work side by side, each in a thread with random numbers of its own."""

import time
import traceback
from collections import Counter
from random import Random
from threading import Event, Thread

from changes import CHANGES, INSERTS
from definitions import DEFINITIONS
from errors import (
    LOCK_TIMEOUT,
    SERIALIZATION_FAILURE,
    CheckError,
    DisconnectedError,
    RefusedError,
)
from keys import KeySpace
from ledger import Ledger
from past import HISTORY, read_version
from reads import READS, open_cursor, vary_settings
from schema import TABLES
from server import Server
from session import Session
from transaction import Actions, Transaction
from upkeep import UPKEEP, audit_now

READ_COMMITTED = "READ COMMITTED"
SNAPSHOT_LEVELS = ["REPEATABLE READ", "SERIALIZABLE"]
DEEPEST_NESTING = 3


class Client(Thread):
    def __init__(self, server: Server, name: str, seed: int, space: KeySpace) -> None:
        super().__init__(name=name, daemon=True)
        self.session = Session(server, name)
        self.random = Random(f"{seed} {name}")
        self.space = space
        self.done: Counter[str] = Counter()
        self.failure: str | None = None
        self.last_step = time.monotonic()
        self.stopping = Event()

    def step(self) -> None:
        """Starts and ends outside a transaction."""
        raise NotImplementedError

    def is_finished(self) -> bool:
        return self.stopping.is_set()

    def pause(self, longest_seconds: float) -> None:
        self.stopping.wait(longest_seconds * self.random.random() ** 3)

    def run(self) -> None:
        try:
            while not self.is_finished():
                self._try_step()
                self.last_step = time.monotonic()
        except CheckError as error:
            self.failure = str(error)
        except Exception:
            self.failure = traceback.format_exc()

    def _try_step(self) -> None:
        try:
            # A new process has nothing cached, and may not have loaded the library.
            if not self.session.is_open or self.random.random() < 0.02:
                self.session.open()
            self.step()
        except RefusedError as error:
            self.done[f"error {error.sqlstate}"] += 1
            self.session.roll_back()
        except DisconnectedError:
            self.done["disconnection"] += 1


class Writer(Client):
    def __init__(self, server: Server, number: int, seed: int, space: KeySpace) -> None:
        super().__init__(server, f"writer{number}", seed, space)
        self.number = number
        self.ledger = Ledger(number)

    def is_finished(self) -> bool:
        return super().is_finished() and self.ledger.is_settled

    def step(self) -> None:
        # The previous connection holds this lock for as long as it might still commit.
        self.session.run(f"SELECT pg_advisory_lock({self.number})")
        if not self.ledger.is_settled or self.random.random() < 0.05:
            self.ledger.check(self.session)
        if not self.ledger.is_settled:
            self.pause(0.5)
            self.ledger.finish_prepared(self.session, commit=self.random.random() < 0.8)
            self.done["prepared"] += 1
            return

        level = self.random.choice([READ_COMMITTED] * 4 + SNAPSHOT_LEVELS)
        with self.session.expecting(*([SERIALIZATION_FAILURE] if level != READ_COMMITTED else [])):
            self._transact(level)

    def _transact(self, level: str) -> None:
        tx = Transaction(self.session, self.random, self.done, self.space, self.number)
        self.session.run(f"BEGIN ISOLATION LEVEL {level}")
        if level != READ_COMMITTED:
            tx.may_be_blind = self.random.random() < 0.5
            if not tx.may_be_blind:
                self.session.run("LOCK items, parts IN ACCESS SHARE MODE")
        vary_settings(tx)
        self.ledger.enter(self.session)
        writes = INSERTS if self.random.random() < 0.35 else CHANGES | DEFINITIONS
        self._block(tx, writes | READS, 0)

        ending = self.random.random()
        if ending < 0.1:
            self.session.run("ROLLBACK")
            self.done["rollback"] += 1
        elif ending < 0.2:
            self.ledger.prepare(self.session)
        else:
            self.ledger.commit(self.session)
            self.done[f"commit {level.lower()}"] += 1

    def _block(self, tx: Transaction, actions: Actions, depth: int) -> None:
        for _ in range(self.random.choice([1, 1, 2, 3, 6])):
            kind = self.random.random() if depth < DEEPEST_NESTING else 1
            if kind < 0.15:
                self._savepoint(tx, actions, depth + 1)
            elif kind < 0.19:
                # PostgreSQL allows no DDL on a table that a cursor reads.
                allowed = {a: weight for a, weight in actions.items() if a not in DEFINITIONS}
                with open_cursor(tx, f"cursor{depth}"):
                    self._block(tx, allowed, depth + 1)
            else:
                tx.do_one_of(actions)

    def _savepoint(self, tx: Transaction, actions: Actions, depth: int) -> None:
        self.session.run(f"SAVEPOINT level{depth}")
        try:
            self._block(tx, actions, depth)
            keeps = self.random.random() < 0.6
        except RefusedError as error:
            self.done[f"error {error.sqlstate}"] += 1
            keeps = False
        if not keeps:
            self.session.run(f"ROLLBACK TO level{depth}")
        self.session.run(f"RELEASE level{depth}")
        self.done["savepoint"] += 1


class Reader(Client):
    """Lets its snapshots and cursors grow old before it reads."""

    def __init__(self, server: Server, seed: int, space: KeySpace) -> None:
        super().__init__(server, f"{server.name}_reader", seed, space)

    def step(self) -> None:
        on_standby = self.session.server.is_standby
        levels = [READ_COMMITTED, *SNAPSHOT_LEVELS]
        level = self.random.choice(levels[:2] if on_standby else levels)
        tx = Transaction(self.session, self.random, self.done, self.space)
        with self.session.expecting(*([SERIALIZATION_FAILURE] if level == "SERIALIZABLE" else [])):
            self.session.run(f"BEGIN ISOLATION LEVEL {level}")
            if on_standby and level != READ_COMMITTED:
                # On heap too, a rewrite or a new index leaves out rows that only a standby sees.
                self.session.run(f"LOCK {', '.join(TABLES)} IN ACCESS SHARE MODE")
                tx.may_use_indexes = False
            # On the primary there is no lock yet, so the snapshot can outlive a rewrite.
            self.session.run("SELECT 1")
            self.pause(3)
            vary_settings(tx)
            with open_cursor(tx, "old"):
                for _ in range(3):
                    self.pause(0.15)
                    tx.do_one_of(READS | {read_version: 3})
            self.session.run("COMMIT")
        self.done[f"read on {self.session.server.name}"] += 1


class Historian(Client):
    """Each of its actions is a transaction."""

    def step(self) -> None:
        tx = Transaction(self.session, self.random, self.done, self.space)
        self.pause(0.3)
        with self.session.expecting(LOCK_TIMEOUT):
            self.session.run("BEGIN; SET LOCAL lock_timeout = '1s'")
            vary_settings(tx)
            tx.do_one_of(HISTORY)
            self.session.run("ROLLBACK" if self.random.random() < 0.1 else "COMMIT")


class Keeper(Client):
    """Runs what cannot run in a transaction, and audits after each crash."""

    _must_audit = False

    def step(self) -> None:
        tx = Transaction(self.session, self.random, self.done, self.space)
        self.pause(0.5)
        try:
            with self.session.expecting(LOCK_TIMEOUT):
                self.session.run("SET lock_timeout = '5s'")
                tx.do_one_of({audit_now: 1} if self._must_audit else UPKEEP)
            self._must_audit = False
        except DisconnectedError:
            self._must_audit = True
            raise
