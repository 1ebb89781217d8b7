"""The detached statements, and the loads of clients that lose their connection."""

from contextlib import suppress
from random import Random

from cluster import Client, Cluster
from errors import RefusedError
from node import wait_for

GUARD_REJECTION = "55000"
LOAD_ROWS = 100

# More rows than fit inline make a micro-partition.
SIZES = [1, 1, 3, 200]

SCHEMA = """
CREATE EXTENSION flake;
CREATE TABLE orders (number int PRIMARY KEY, statement_id bigint, size int, doom text);
CREATE TABLE effects (number int, part int, instance_id bigint, pid int) USING flake;
CREATE TABLE effects_heap (LIKE effects) USING heap;
CREATE TABLE counters (number int, count int) USING flake;
CREATE TABLE loads (number int, part int) USING flake;
CREATE TABLE loads_heap (LIKE loads) USING heap;

-- Its first attempt meets the fate, and every attempt meets the order's doom while that lasts.
CREATE FUNCTION work(own_number int, seconds float8, fate text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own record;
BEGIN
    SELECT * INTO STRICT own FROM orders JOIN flake.statements USING (statement_id)
    WHERE number = own_number;
    RAISE LOG 'running as instance %', own.instance_id;
    INSERT INTO effects
    SELECT own_number, part, own.instance_id, pg_backend_pid()
    FROM generate_series(1, own.size) part;
    PERFORM pg_sleep(seconds);
    WHILE (SELECT doom = 'delay' FROM orders WHERE number = own_number) LOOP
        PERFORM pg_sleep(0.02);
    END LOOP;
    UPDATE counters SET count = count + 1 WHERE number = own_number;
    INSERT INTO effects_heap
    SELECT * FROM effects WHERE number = own_number AND pid = pg_backend_pid();
    fate := coalesce(own.doom, CASE own.attempt WHEN 1 THEN fate END);
    IF fate = 'conflict' THEN
        RAISE 'a conflict' USING ERRCODE = 'serialization_failure';
    ELSIF fate = 'death' THEN
        PERFORM pg_terminate_backend(pg_backend_pid());
    END IF;
END $$;

CREATE FUNCTION place(number int, size int, seconds float8, fate text, doom text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO counters VALUES (number, 0);
    INSERT INTO orders
    SELECT number, flake.submit(format('SELECT work(%s, %s, %L)', number, seconds, fate), 1000),
        size, doom
$$;
"""


class Workload:
    def __init__(self, cluster: Cluster, seed: int, statements: int) -> None:
        self.statements = statements
        self.loads = 0
        self._cluster = cluster
        self._random = Random(f"{seed} workload")
        self._orders = [self._draw_order() for _ in range(statements)]
        self._placed = 0

    def _draw_order(self) -> str:
        fate = self._random.choices(["none", "conflict", "death"], [18, 1, 1])[0]
        return f"{self._random.choice(SIZES)}, {self._random.random() / 20:.3f}, '{fate}'"

    def create(self) -> None:
        self._cluster.session.run(SCHEMA)

    def _place(self, number: int, doom: str | None = None) -> str:
        literal = f"'{doom}'" if doom else "NULL"
        return f"place({number}, {self._orders[number]}, {literal})"

    def submit_up_to(self, count: int, doom: str | None) -> None:
        """The first of them is doomed until it is spared."""
        numbers = range(self._placed, count)
        calls = [self._place(n, doom if n == numbers[0] else None) for n in numbers]
        self._cluster.session.run(f"SELECT {', '.join(calls)}")
        self._placed = count

    def await_delayed(self) -> None:
        running = "SELECT 1 FROM orders JOIN flake.statements USING (statement_id) "
        running += "WHERE doom = 'delay' AND state = 'running'"
        wait_for("a statement's start", lambda: len(self._cluster.session.run(running)))

    def spare(self) -> None:
        self._cluster.session.run("UPDATE orders SET doom = NULL WHERE doom IS NOT NULL")

    def submit_lost(self, count: int) -> None:
        """A crash can cut a submission short."""
        session = self._cluster.session
        self._placed = count
        for number in set(range(count)) - set(session.column("SELECT number FROM orders")):
            session.run(f"SELECT {self._place(number)}")

    def _begin_load(self, number: int) -> Client:
        """Every other client heeds the answer. The rest leave it to the guard."""
        client = Client(self._cluster.primary, "loader")
        client.open()
        client.run("BEGIN")
        if client.value(f"SELECT flake.once('load {number}')") or number % 2 == 0:
            with client.expecting(GUARD_REJECTION), suppress(RefusedError):
                for table in "loads", "loads_heap":
                    client.copy(table, [(number, part) for part in range(LOAD_ROWS)])
        return client

    def load_and_hang_up(self) -> None:
        client = self._begin_load(self.loads)
        self.loads += 1
        if self._random.random() < 0.7:
            client.hang_up_at_commit()
        else:
            client.close()

    def repeat_load(self, number: int) -> None:
        client = self._begin_load(number)
        with client.expecting(GUARD_REJECTION), suppress(RefusedError):
            client.run("COMMIT")
        client.close()
