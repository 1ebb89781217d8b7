"""A web event log, for what TPC-H lacks: NULLs, floats, timestamps, uuids and skewed keys."""

from pathlib import Path

from bench.workload import Query, Table, Workload, read_queries
from bench.workloads.generator import generator

ROWS_PER_SCALE = 4_000_000

COLUMNS = """
    event_id bigint, occurred_at timestamp, session_id uuid, user_id integer, kind text,
    country text, url text, is_mobile boolean, load_seconds float8, amount numeric(12, 2)
"""

# draw() stands in for random(), which gives other values on another number of threads.
DRAW = """
CREATE MACRO draw(n, purpose) AS
    CAST('0x' || md5(purpose || n)[1:8] AS ubigint) / 4294967296
"""

ROWS = """
SELECT n AS event_id,
       timestamp '2024-01-01' +
           to_microseconds(CAST((n + 50 * draw(n, 'late')) / $rows * 365 * 86400e6 AS bigint))
           AS occurred_at,
       CAST(md5('session' || visit) AS uuid) AS session_id,
       CASE WHEN draw(visit, 'known') < 0.6
            THEN CAST(draw(visit, 'user') ^ 2 * $rows / 40 AS integer) END AS user_id,
       ['view', 'click', 'scroll', 'search', 'cart', 'purchase']
           [1 + CAST(floor(draw(n, 'kind') ^ 3 * 6) AS integer)] AS kind,
       CASE WHEN draw(visit, 'located') < 0.8
            THEN ['US', 'IN', 'DE', 'GB', 'BR', 'FR', 'JP', 'CA', 'MX', 'ES', 'IT', 'NG']
                [1 + CAST(floor(draw(visit, 'country') ^ 2 * 12) AS integer)] END AS country,
       'https://shop.example/' || ['books', 'garden', 'music', 'toys', 'tools'][1 + page % 5] ||
           '/item-' || page AS url,
       draw(visit, 'mobile') < 0.55 AS is_mobile,
       CASE WHEN kind = 'view' AND draw(n, 'timed') < 0.7
            THEN -ln(1 - draw(n, 'load')) END AS load_seconds,
       CASE WHEN kind = 'purchase'
            THEN CAST(1 + draw(n, 'amount') ^ 2 * 500 AS numeric(12, 2)) END AS amount
FROM (SELECT n, CAST((n + 4000 * draw(n, 'visit')) / 4 AS bigint) AS visit,
             CAST(draw(n, 'page') ^ 4 * 150000 AS integer) AS page
      FROM range($rows) AS numbers (n))
"""


def queries() -> list[Query]:
    return read_queries(Path(__file__).with_name("events_queries.sql"))


EVENTS = Workload(
    "events", lambda: [Table("events", COLUMNS)], queries, generator(DRAW, ROWS, ROWS_PER_SCALE)
)
