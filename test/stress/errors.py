"""What can end a statement, and the test."""

OUT_OF_RANGE = "22008"
UNIQUE_VIOLATION = "23505"
FOREIGN_KEY_VIOLATION = "23503"
SERIALIZATION_FAILURE = "40001"
DEADLOCK = "40P01"
TOO_MANY_COLUMNS = "54011"
LOCK_TIMEOUT = "55P03"
CANCELED = "57014"
SHUTDOWNS = ("57P01", "57P02", "57P03")


class CheckError(Exception):
    """The test has failed."""


class RefusedError(Exception):
    """A statement has failed for a reason that was to be expected."""

    def __init__(self, sqlstate: str) -> None:
        super().__init__(sqlstate)
        self.sqlstate = sqlstate


class DisconnectedError(Exception):
    """If that was not the test's doing, the server's log shows it."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise CheckError(problem)
