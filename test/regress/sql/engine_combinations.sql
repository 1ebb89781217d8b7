-- Combinations of operators in which random queries found faults.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int PRIMARY KEY, k int, s text');
CALL each($$INSERT INTO @ SELECT g, g % 7, CASE WHEN g % 3 > 0 THEN 's' || g END
	FROM generate_series(0, 299) g$$);

-- A group's carried column is NULL.
SELECT same('SELECT a.id, a.s, count(*) FROM @ a JOIN @ b ON a.id = b.k GROUP BY a.id');

-- The rows without a match sort first, whatever their own key is.
SET flake.debug_batch_rows = 10;
SELECT same($$SELECT a.id FROM @ a LEFT JOIN (SELECT DISTINCT k FROM @) b ON a.id = b.k
	ORDER BY b.k NULLS FIRST, a.id DESC LIMIT 3$$);
RESET flake.debug_batch_rows;

-- A shared CTE reads some columns of one that PostgreSQL keeps.
SELECT same($$WITH kept AS (SELECT s, id, count(*) AS n FROM @ GROUP BY s, id),
	shared AS (SELECT s FROM kept WHERE n IS NOT NULL AND EXISTS (TABLE kept))
	TABLE shared UNION ALL TABLE shared$$);

-- A join's key filter has a site that only the leader knows.
SET parallel_setup_cost = 0;
SET max_parallel_workers_per_gather = 1;
SET join_collapse_limit = 1;
SELECT same($$SELECT count(*) FROM @ a JOIN generate_series(1, 5) g ON a.k = g
	JOIN (VALUES (1), (2)) v (n) ON g = n$$);

DROP SCHEMA twins CASCADE;
