"""A web server's log: wide rows of long strings, where a few values hold most of the rows."""

from pathlib import Path

from bench.workload import Query, Table, Workload, read_queries
from bench.workloads.generator import generator

ROWS_PER_SCALE = 4_000_000

COLUMNS = """
    hit_id bigint, hit_time timestamp, visitor_id bigint, client_address text, region integer,
    user_agent text, method text, url text, title text, referrer text, search_phrase text,
    status smallint, bytes_sent integer, duration_ms integer, is_robot boolean
"""

WORDS = (
    "amber basket cable desk easel fleece garden helmet ink jacket kettle lantern mirror notebook "
    "oven pillow quilt router sandal teapot umbrella violin wallet yarn zipper crème größe niño "
    "cheap large wooden wireless"
)

# zipf() is below the limit, and the chance of a value falls with its size as in Zipf's law.
MACROS = f"""
CREATE MACRO draw(n, purpose) AS hash(CAST(n AS ubigint) * 64 + purpose) / 2 ^ 64;
CREATE MACRO uniform(n, purpose, below) AS CAST(floor(draw(n, purpose) * below) AS bigint);
CREATE MACRO zipf(n, purpose, below) AS CAST(floor((below + 1) ^ draw(n, purpose)) AS bigint) - 1;
CREATE MACRO word(n, purpose) AS {WORDS.split()}[1 + uniform(n, purpose, {len(WORDS.split())})];
"""

ROWS = """
SELECT n AS hit_id,
       timestamp '2024-03-01' + to_seconds(n * 31 * 86400 // $rows + uniform(n, 1, 30)) AS hit_time,
       CAST(hash(visitor) >> 1 AS bigint) AS visitor_id,
       concat_ws('.', 10, uniform(visitor, 2, 256), uniform(visitor, 3, 256),
                 uniform(visitor, 4, 256)) AS client_address,
       zipf(visitor, 5, 3000) AS region,
       'Mozilla/5.0 (' || ['Windows NT 10.0; Win64; x64', 'Linux; Android 14',
                           'iPhone; CPU iPhone OS 17_4', 'X11; Linux x86_64'][1 + agent % 4] ||
           ') ' || ['Chrome', 'Safari', 'Firefox'][1 + agent % 3] || '/' || 90 + agent % 37 ||
           '.0.' || agent AS user_agent,
       ['GET', 'POST', 'HEAD'][1 + CAST(floor(draw(n, 6) ^ 8 * 3) AS integer)] AS method,
       'https://' || word(zipf(page, 7, 300), 8) || '.example/' || word(page, 9) || '/' ||
           word(page, 10) || '-' || page ||
           CASE WHEN draw(n, 11) < 0.02 THEN '/checkout?cart=' || uniform(n, 12, 1e9)
                WHEN draw(n, 11) < 0.15 THEN '?utm_source=' || word(n, 13) || '&page=' || n % 50
                ELSE '' END AS url,
       concat_ws(' ', 'Buy', word(page, 14), word(page, 10), 'No.', page, '|', upper(word(page, 9)))
           AS title,
       CASE WHEN draw(n, 15) < 0.7
            THEN ['https://www.', 'https://', 'http://'][1 + source % 3] || word(site, 16) ||
                site || '.example/' || word(source, 17) || '/' || source END AS referrer,
       CASE WHEN draw(n, 18) < 0.15
            THEN concat_ws(' ', word(phrase, 19), word(phrase, 20), word(phrase, 21), phrase % 100)
            ELSE '' END AS search_phrase,
       [200, 304, 302, 404, 500][1 + CAST(floor(draw(n, 22) ^ 10 * 5) AS integer)] AS status,
       200 + zipf(page, 23, 2000000) AS bytes_sent,
       CAST(20 / (1.00001 - draw(n, 24)) ^ 0.7 AS integer) AS duration_ms,
       visitor < 8 AS is_robot
FROM (SELECT n, zipf(n, 25, $rows * 4) AS page, zipf(n, 26, $rows * 4) AS phrase,
             zipf(n, 27, $rows) AS source, zipf(source, 28, 20000) AS site,
             CASE WHEN draw(n, 29) < 0.4 THEN zipf(n, 30, $rows)
                  ELSE (n + uniform(n, 31, 20000)) // 5 END AS visitor,
             zipf(visitor, 32, 5000) AS agent
      FROM range($rows) AS numbers (n))
"""


def queries() -> list[Query]:
    return read_queries(Path(__file__).with_name("weblog_queries.sql"))


WEBLOG = Workload(
    "weblog", lambda: [Table("hits", COLUMNS)], queries, generator(MACROS, ROWS, ROWS_PER_SCALE)
)
