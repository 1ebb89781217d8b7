"""What two cores can give a statement at best. Virtual ones often share a physical core."""

from concurrent.futures import ThreadPoolExecutor

from bench.postgres import Postgres


class Twice:
    """Runs a statement in two connections at once, each without workers."""

    def __init__(self, database: Postgres) -> None:
        self.first, self.second = (
            database.variant("max_parallel_workers_per_gather=0") for _ in range(2)
        )

    def run(self, sql: str) -> object:
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(self.second.run, sql)
            return self.first.run(sql), other.result()

    def close(self) -> None:
        self.first.close()
        self.second.close()
