-- Which build sides each process reads for itself. At this cost of a worker, few rows are 2,000.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('k int');
CALL each('INSERT INTO @ SELECT g % 9000 FROM generate_series(1, 400000) g');
CREATE TABLE tiny USING flake AS SELECT g AS k, g % 7 AS v FROM generate_series(1, 900) g;
CREATE TABLE small USING flake AS SELECT g AS k, g % 7 AS v FROM generate_series(1, 9000) g;
CREATE TABLE large USING flake AS SELECT g AS k, g % 7 AS v FROM generate_series(1, 30000) g;
SET parallel_setup_cost = 100;
SET max_parallel_workers_per_gather = 1;

SELECT build, jsonb_path_query_first(node(query), '$.Operators[*].Distribution') AS distribution, same(query)
FROM unnest(ARRAY[
	'SELECT k FROM small WHERE v = 1',
	'SELECT k FROM large WHERE v = 1',
	'SELECT k FROM small WHERE md5(md5(md5(to_char(k, ''RN'')))) < ''2''',
	'SELECT max(k) AS k FROM small',
	'SELECT max(k) AS k FROM tiny GROUP BY v',
	-- The order of the groups, and so their frames, could differ between processes.
	'SELECT sum(k) OVER (ROWS 1 PRECEDING) * 0 + k AS k FROM (SELECT k FROM tiny GROUP BY k) g'
]) build, format('SELECT a.k %% 5, count(*), sum(a.k) FROM @ a JOIN (%s) b USING (k) GROUP BY 1', build) query;

DROP SCHEMA twins CASCADE;
