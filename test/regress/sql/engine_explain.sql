-- What EXPLAIN shows, and flake.engine.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CREATE TABLE f (id int, k int, m numeric(9,2), s text) USING flake WITH (autovacuum_enabled = off);
SET flake.partition_rows = 10000;
INSERT INTO f SELECT g, g % 3, g / 4.0, 'w' || g % 10 FROM generate_series(1, 40000) g;

EXPLAIN (COSTS OFF) SELECT id, m * 2 FROM f WHERE id <= 15000 AND quote_ident(s) > 'a';
EXPLAIN (COSTS OFF, VERBOSE)
SELECT k, sum(m) FILTER (WHERE s <> 'w1') + 1, stddev(m) FROM f
WHERE id > 100 GROUP BY k HAVING count(*) > 1 ORDER BY 2 DESC NULLS LAST LIMIT 2;
EXPLAIN (COSTS OFF)
WITH c AS (SELECT k, count(*) AS n FROM f GROUP BY k)
SELECT * FROM (TABLE c UNION ALL TABLE c UNION ALL SELECT g, g FROM generate_series(1, 3) g) u ORDER BY n;
EXPLAIN (COSTS OFF) SELECT k, count(*) FROM f WHERE current_user <> '' GROUP BY k;

-- With ANALYZE, without the lines that PostgreSQL's versions print differently.
CREATE FUNCTION analyzed(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE
		'EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF) ' || query
	LOOP
		RETURN NEXT regexp_replace(line, ' \(actual.*|\d+ kB', '');
	END LOOP;
END $$;
SELECT analyzed('SELECT k, max(s) FROM f WHERE id BETWEEN 9000 AND 11000 GROUP BY k');
SELECT analyzed('SELECT count(*), max(id), count(s) FROM f WHERE id > 15000');

-- The other formats.
SELECT jsonb_path_query_array(plan, '$.Operators[*].Operator') AS operators,
	jsonb_path_query_array(plan, '$.Operators[*].Rows') AS rows,
	jsonb_array_length(jsonb_path_query_array(plan, '$.Operators[*].Time ? (@ > 0)')) AS timed
FROM node('SELECT sum(m) FROM @ WHERE k = 1') plan;
EXPLAIN (COSTS OFF, FORMAT XML) SELECT id FROM f WHERE s = '<&>' \g /dev/null
EXPLAIN (COSTS OFF, FORMAT YAML) SELECT id FROM f WHERE s = '<&>' \g /dev/null

-- By cost, a tiny table keeps PostgreSQL's scan.
CREATE TABLE tiny USING flake AS SELECT 1 AS id;
SET flake.engine = auto;
EXPLAIN (COSTS OFF) SELECT * FROM tiny;
EXPLAIN (COSTS OFF) SELECT sum(id) FROM f;
SET flake.engine = off;
EXPLAIN (COSTS OFF) SELECT sum(id) FROM f;

SET flake.engine = require;
SELECT * FROM tiny;
SELECT k, count(*) FROM f GROUP BY k ORDER BY k;
SELECT count(*) FROM generate_series(1, 3) a JOIN generate_series(2, 4) b ON a = b;
SELECT count(DISTINCT k), row_number() OVER () FROM f JOIN tiny USING (id);
SELECT xmin FROM tiny;
SELECT * FROM tiny, LATERAL (SELECT k FROM f WHERE f.id > tiny.id LIMIT 1) l;
SET flake.engine = force;
SELECT node('SELECT * FROM tiny, LATERAL (SELECT k FROM @ WHERE id > tiny.id LIMIT 1) l') -> 'Left to PostgreSQL' AS reason;

-- A subquery's arguments are named only where they are a table's columns.
SELECT count(*) > 0 AS explained FROM analyzed('SELECT (SELECT g FROM generate_series(a.id, b.k) g LIMIT 1), a
	FROM f a JOIN f b USING (id) WHERE id < 3 AND (SELECT generate_series(a.k, a.k)) > 0');

-- The names of columns do not double with each subquery that they pass.
SELECT length(node(repeat('SELECT x + x AS x, random() FROM (', 30) ||
	'SELECT max(m) AS x FROM @' || repeat(') q', 30))::text) < 100000 AS is_short;

-- Many partitions that are pruned anew for each outer row stay with PostgreSQL's Append.
CREATE TABLE parts (k int) PARTITION BY LIST (k);
DO $$
BEGIN
	FOR k IN 1..70 LOOP
		EXECUTE format('CREATE TABLE part%s PARTITION OF parts FOR VALUES IN (%1$s) USING flake', k);
	END LOOP;
END $$;
INSERT INTO parts SELECT generate_series(1, 70);
SELECT count(*) FILTER (WHERE line ~ 'never executed') AS never_run FROM analyzed(
	'SELECT (SELECT sum(k) FROM parts WHERE k < g) FROM generate_series(2, 4) g') line;
SELECT (SELECT sum(k) FROM parts WHERE k < g) FROM generate_series(2, 4) g;

DROP SCHEMA twins CASCADE;
