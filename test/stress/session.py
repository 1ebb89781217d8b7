"""A connection that knows which errors to expect, and remembers what it ran."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import TupleRow

from errors import (
    CANCELED,
    DEADLOCK,
    SERIALIZATION_FAILURE,
    SHUTDOWNS,
    CheckError,
    DisconnectedError,
    RefusedError,
)
from server import Server

HISTORY_STATEMENTS = 300
PATIENCE_SECONDS = 120


class Session:
    def __init__(self, server: Server, name: str) -> None:
        self.server = server
        self.name = name
        self.history: deque[str] = deque(maxlen=HISTORY_STATEMENTS)
        self.row_count = 0
        self._expected = {CANCELED, DEADLOCK}
        if server.is_standby:
            # A conflict with recovery can come at any time.
            self._expected.add(SERIALIZATION_FAILURE)
        self._connection: psycopg.Connection[TupleRow] | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def open(self) -> None:
        """Waits for the server to accept connections."""
        self.close()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._connection is None:
            try:
                self._connection = psycopg.connect(
                    f"host={self.server.directory} port=5432 user=postgres dbname=postgres",
                    application_name=self.name,
                    autocommit=True,
                    prepare_threshold=None,
                )
            except psycopg.OperationalError as error:
                if time.monotonic() > deadline:
                    raise CheckError(f"cannot connect: {error}") from None
                time.sleep(0.2)
        self._note(f"-- connected to process {self._connection.info.backend_pid}")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def expecting(self, *sqlstates: str) -> Iterator[None]:
        before = self._expected
        self._expected = before | set(sqlstates)
        try:
            yield
        finally:
            self._expected = before

    def _note(self, line: str) -> None:
        self.history.append(f"{datetime.now(UTC):%T.%f} {line}")

    @contextmanager
    def _statement(self, sql: str) -> Iterator[psycopg.Cursor[TupleRow]]:
        if self._connection is None:
            raise DisconnectedError
        self._note(sql)
        try:
            with self._connection.cursor() as cursor:
                yield cursor
                self.row_count = cursor.rowcount
        except psycopg.Error as error:
            sqlstate = error.sqlstate
            self._note(f"-- {sqlstate} {error}")
            if sqlstate and sqlstate not in self._expected and sqlstate not in SHUTDOWNS:
                raise CheckError(f"unexpected error {sqlstate}: {error}") from None
            if sqlstate in SHUTDOWNS or not sqlstate or error.diag.severity == "FATAL":
                self.close()
                raise DisconnectedError from None
            raise RefusedError(sqlstate) from None

    def run(self, sql: str) -> list[TupleRow]:
        with self._statement(sql) as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def value(self, sql: str) -> Any:
        return self.run(sql)[0][0]

    def column(self, sql: str) -> list[Any]:
        return [row[0] for row in self.run(sql)]

    def copy(self, target: str, rows: list[TupleRow]) -> None:
        sql = f"COPY {target} FROM STDIN"
        with self._statement(f"{sql} -- {len(rows)} rows") as cursor, cursor.copy(sql) as copy:
            for row in rows:
                copy.write_row(row)

    def roll_back(self) -> None:
        """Ends the transaction, if there is one."""
        while (
            self._connection and self._connection.info.transaction_status != TransactionStatus.IDLE
        ):
            try:
                self.run("ROLLBACK")
            except (RefusedError, DisconnectedError):
                continue
