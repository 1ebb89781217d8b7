-- UNION, INTERSECT and EXCEPT give heap's results.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/grouping.psql
\set ECHO all
SELECT operation,
	always_same(format('SELECT k, s FROM @ WHERE id < 1200 %s SELECT k, s FROM @ WHERE id %% 3 = 0', operation)) AS nulls,
	always_same(format('SELECT bits FROM @ %s SELECT bits FROM @ WHERE id %% 7 < 3 AND ok', operation)) AS unhashable,
	always_same(format('SELECT FROM @ WHERE ok %s SELECT FROM @ WHERE id < 9', operation)) AS no_columns,
	always_same(format('SELECT k, c FROM @ %s SELECT id, c FROM h WHERE id < 3 ORDER BY 1, 2', operation), true) AS ordered
FROM unnest(ARRAY['UNION', 'INTERSECT', 'INTERSECT ALL', 'EXCEPT', 'EXCEPT ALL']) operation;

SELECT always_same(query) FROM unnest(ARRAY[
	'SELECT count(*) FROM (SELECT n, ci FROM @ EXCEPT ALL SELECT m, ci FROM @) q',
	'SELECT id FROM @ EXCEPT (SELECT k FROM @ UNION SELECT id / 2 FROM @) INTERSECT SELECT id * 3 FROM @',
	'SELECT 1, x FROM @ INTERSECT ALL SELECT k, x FROM @',
	'SELECT k FROM @ WHERE id < 0 EXCEPT SELECT k FROM @',
	'SELECT ''same'' FROM @ UNION ALL SELECT ''same'' FROM @ EXCEPT ALL SELECT s FROM @'
]) query;

SET enable_sort = off;
SELECT operators('SELECT k FROM @ INTERSECT ALL SELECT id FROM @') ~ '^Intersect All, Hash Aggregate' AS in_engine;

DROP SCHEMA twins CASCADE;
