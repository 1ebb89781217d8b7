"""Tables and statements whose work falls on one process, unless others take some of it over."""

from pathlib import Path
from string import Template

from bench.workload import Query, read_queries

HERE = Path(__file__).parent
BLOCK_ROWS = 2048


def at_scale(sql: str, scale: float) -> str:
    def scaled(count: int, least: int = 2) -> int:
        return max(round(count * scale), least)

    visits = scaled(4_000_000, 10 * BLOCK_ROWS)
    return Template(sql).substitute(
        visits=visits,
        middle=visits // 2 // BLOCK_ROWS * BLOCK_ROWS,
        last=(visits // BLOCK_ROWS - 1) * BLOCK_ROWS,
        products=scaled(100_000),
        members=scaled(1_000_000),
        coupons=scaled(2_000),
        rounds=scaled(5_000),
        sleep=0.025 * min(scale, 1),
    )


def setup(scale: float) -> str:
    return at_scale((HERE / "skew_tables.sql").read_text(), scale)


def cases(scale: float) -> dict[str, Query]:
    queries = read_queries(HERE / "skew_queries.sql")
    return {query.name: Query(query.name, at_scale(query.sql, scale)) for query in queries}
