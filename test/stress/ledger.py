"""What a writer was told about its commits, to be held against the table "ledger".

Each transaction adds a row there. So the ledger shows that the right transactions have committed,
and the twins show that each of them has done the right thing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from errors import RefusedError, require
from schema import TWINS
from session import Session


class Fate(Enum):
    ABORTED = "aborted"
    PREPARED = "prepared"
    COMMITTED = "committed"


class Ledger:
    def __init__(self, writer: int) -> None:
        self._writer = writer
        self._earlier: set[int] = set()
        self._serial = 0
        # What may have become of the last transaction.
        self._fates = {Fate.ABORTED}

    @property
    def is_settled(self) -> bool:
        return self._fates in ({Fate.ABORTED}, {Fate.COMMITTED})

    @property
    def _name(self) -> str:
        return f"'{self._writer}/{self._serial}'"

    def enter(self, session: Session) -> None:
        """Makes the session's transaction the last one."""
        if self._fates == {Fate.COMMITTED}:
            self._earlier.add(self._serial)
        self._serial += 1
        self._fates = {Fate.ABORTED}
        for twin in TWINS:
            session.run(f"INSERT INTO ledger{twin} VALUES ({self._writer}, {self._serial})")

    @contextmanager
    def _becoming(self, fate: Fate) -> Iterator[None]:
        """Without an answer from the server, both the old fate and the new one are possible."""
        before = self._fates
        self._fates = before | {fate}
        try:
            yield
        except RefusedError:
            self._fates = before
            raise
        self._fates = {fate}

    def commit(self, session: Session) -> None:
        with self._becoming(Fate.COMMITTED):
            session.run("COMMIT")

    def prepare(self, session: Session) -> None:
        with self._becoming(Fate.PREPARED):
            session.run(f"PREPARE TRANSACTION {self._name}")

    def finish_prepared(self, session: Session, commit: bool) -> None:
        if self._fates == {Fate.PREPARED}:
            with self._becoming(Fate.COMMITTED if commit else Fate.ABORTED):
                session.run(f"{'COMMIT' if commit else 'ROLLBACK'} PREPARED {self._name}")

    def check(self, session: Session) -> None:
        """Also finds out the last transaction's fate. Its process must be gone or be this one."""
        serials = session.value(
            f"SELECT coalesce(array_agg(serial), '{{}}') FROM ledger WHERE writer = {self._writer}"
        )
        found = set(serials) - {self._serial}
        require(len(set(serials)) == len(serials), "the ledger has a transaction twice")
        require(found >= self._earlier, f"lost commits: {sorted(self._earlier - found)}")
        require(found <= self._earlier, f"rows of no commit: {sorted(found - self._earlier)}")

        if self._serial in serials:
            fate = Fate.COMMITTED
        elif session.run(f"SELECT 1 FROM pg_prepared_xacts WHERE gid = {self._name}"):
            fate = Fate.PREPARED
        else:
            fate = Fate.ABORTED
        require(fate in self._fates, f"transaction {self._name} is {fate}, not in {self._fates}")
        self._fates = {fate}
