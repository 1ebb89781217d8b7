-- A shared CTE of which each reader gets a copy.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/pruning.psql
RESET enable_nestloop;
RESET enable_mergejoin;

CALL create_icu_collation('caseless', 'und-u-ks-level2', is_deterministic => false);
CALL create_twins('id int, k int, v int, t text, m numeric(6, 2), n numeric, r float8');
CALL each($$
	INSERT INTO @ SELECT g, nullif(g % 9, 8), nullif(g % 5, 4), (ARRAY['a', 'A', 'b'])[g % 4], g % 7 / 2.0, g % 3, g % 2
	FROM generate_series(1, 120) g$$);
CREATE SEQUENCE calls;

CREATE FUNCTION form(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	plan text;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || replace(query, '@', 'f') INTO plan;
	RETURN CASE WHEN plan ~ '"CTE Name": "c"' THEN 'shared' ELSE 'copied' END;
END $$;
CREATE FUNCTION try(query text) RETURNS text LANGUAGE sql AS $$
	SELECT form(query) || ', ' || same(query) || ' rows'
$$;
\pset format unaligned
\pset tuples_only on

SET flake.debug_copy_ctes = on;

\echo -- Readers, with NULLs and duplicates in all columns
SELECT try('WITH c AS (SELECT k, v, t FROM @ WHERE id > 9) ' || readers), readers FROM unnest(ARRAY[
	'SELECT * FROM c a JOIN c b USING (k) WHERE a.v = 1 AND b.v = 2 AND a.t = b.t',
	'SELECT DISTINCT * FROM c a LEFT JOIN c b ON a.k = b.k AND a.v = 1 AND b.v = 2 AND b.t = ''b''',
	'SELECT DISTINCT a.* FROM c a LEFT JOIN c b ON a.k = b.v WHERE b.t IS NULL',
	'SELECT count(*), count(a.t), count(b.t) FROM c a FULL JOIN c b ON a.k = b.k AND a.v = 1 AND b.v = 2',
	'SELECT k, count(*) FROM c a FULL JOIN c b USING (k) WHERE coalesce(a.v, 1) = 1 GROUP BY k',
	'SELECT id FROM @ WHERE k IN (SELECT v FROM c) AND v IN (SELECT k FROM c WHERE k > 1)',
	'SELECT * FROM c WHERE k NOT IN (SELECT v FROM c WHERE v < 3)',
	'SELECT * FROM c WHERE k NOT IN (SELECT v FROM c)',
	'SELECT * FROM c a WHERE NOT EXISTS (SELECT FROM c WHERE v = a.k AND t = ''b'')',
	'SELECT * FROM c WHERE v = (SELECT max(v) FROM c WHERE t = ''a'')',
	'SELECT k FROM c WHERE v IS NULL EXCEPT ALL SELECT v FROM c WHERE k = 1',
	'SELECT x, count(*) FROM c a (x), c b WHERE a = b AND x < 2 GROUP BY x',
	'SELECT * FROM c WHERE k IN (WITH c AS (SELECT v + 1 AS v FROM c) SELECT v FROM c) AND v = 1',
	', d AS (SELECT a.k, b.v FROM c a JOIN c b ON a.v = b.k) SELECT count(*) FROM d x JOIN d y USING (k)',
	'SELECT k, (SELECT t FROM c WHERE v > a.v ORDER BY t COLLATE "C" LIMIT 1) FROM c a',
	'SELECT * FROM c a, LATERAL (SELECT count(*) FROM c WHERE v > a.v) b',
	'SELECT * FROM c WHERE k IN (WITH RECURSIVE s AS (SELECT 0 AS k UNION SELECT v FROM s JOIN c USING (k)) TABLE s)'
]) readers;

\echo -- CTEs that give the same rows each time
CREATE FUNCTION twice(definitions text) RETURNS text LANGUAGE sql AS $$
	SELECT format('WITH %s SELECT count(*), sum(a.k), count(b.k) FROM c a LEFT JOIN c b ON a.k = b.k AND b.k > 1', definitions)
$$;
SELECT try(twice(definitions)), definitions FROM unnest(ARRAY[
	'c AS (SELECT a.k FROM @ a JOIN @ b ON a.k = b.k AND a.v <> b.v WHERE a.id < 9)',
	'c AS (SELECT b.k FROM @ a LEFT JOIN @ b ON a.id = b.v)',
	'c AS (SELECT k, sum(n), min(m), count(DISTINCT n) FROM @ GROUP BY k, t, m)',
	'c AS (SELECT k FROM @ GROUP BY ROLLUP (k, v))',
	'c AS (SELECT DISTINCT k, t FROM @)',
	'c AS (SELECT k, n FROM @ UNION ALL SELECT v, 1.0 FROM @)',
	'c AS (SELECT k FROM @ INTERSECT ALL SELECT v FROM @)',
	'b AS (SELECT k FROM @ WHERE v > 0), c AS (TABLE b)',
	'b AS MATERIALIZED (SELECT k FROM @ ORDER BY id LIMIT 20), c AS (SELECT k FROM b JOIN @ USING (k))',
	'c AS (WITH b AS MATERIALIZED (SELECT k FROM @ GROUP BY k) SELECT k FROM b JOIN @ USING (k))'
]) definitions;

\echo -- And those that may not, or could fail, or are asked for as they are
SELECT form(twice(definitions)), definitions FROM unnest(ARRAY[
	'c AS MATERIALIZED (SELECT k FROM @)',
	'c AS (SELECT k, random() FROM @)',
	'c AS (SELECT k FROM @ FOR SHARE)',
	'c AS (DELETE FROM @ RETURNING k)',
	'c AS (SELECT k, 1 / v FROM @)',
	'c AS (SELECT k FROM @ TABLESAMPLE BERNOULLI (50))',
	'c AS (SELECT k FROM @, calls)',
	'c AS (SELECT k FROM @ LIMIT 50)',
	'c AS (SELECT k FROM @ OFFSET 50)',
	'c AS (SELECT k FROM @ ORDER BY v)',
	'c AS (SELECT DISTINCT ON (id / 2) k FROM @)',
	'c AS (SELECT k, row_number() OVER () FROM @)',
	'c AS (SELECT k, string_agg(t, '''') FROM @ GROUP BY k, v)',
	'c AS (SELECT k, min(n) FROM @ GROUP BY k, v)',
	'c AS (SELECT k, sum(DISTINCT n) FROM @ GROUP BY k, v)',
	'c AS (SELECT k, r FROM @ GROUP BY k, r)',
	'c AS (SELECT k, n FROM @ UNION SELECT v, n FROM @)',
	'c AS (SELECT k FROM @ WHERE id IN (SELECT id FROM @ LIMIT 50))',
	'b AS (SELECT k FROM @ LIMIT 50), c AS (TABLE b)',
	'c AS (WITH b AS MATERIALIZED (SELECT k FROM @ LIMIT 50) TABLE b)'
]) definitions;
SELECT NOT has_icu() OR form('WITH c AS (SELECT DISTINCT k, t COLLATE caseless FROM @)
	SELECT count(*) FROM c a JOIN c b USING (k)') = 'shared';

\echo -- The CTE still guards the expressions of its readers
SELECT form(query), outcome(query), query FROM unnest(ARRAY[
	'SELECT count(*) FROM c a JOIN c b USING (k) WHERE 9 / a.v > 3',
	'SELECT count(*) FROM c a JOIN c b USING (k) WHERE CASE WHEN a.v > 9 THEN 1 / a.zero END IS NULL',
	'SELECT count(*) FROM c a JOIN c b USING (k) WHERE 9 / (a.v - 1) > 3'
]) readers,
	concat('WITH c AS (SELECT k, v, 0 AS zero FROM @ WHERE length(left(''xxx'', v) || '''') > 0) ', readers) query;

\echo -- A volatile condition sees all rows
SELECT form(query), outcome(query), currval('calls') AS on_both
FROM concat('WITH c AS (SELECT id, k FROM @) SELECT count(*) FROM c WHERE nextval(''calls'') > k AND abs(id::numeric) < 5',
	' UNION ALL SELECT count(*) FROM c WHERE id < 9') query;

\echo -- Views, changes and parameters
CALL each($$CREATE VIEW @_pairs AS WITH c AS (SELECT id, k, v FROM @) SELECT a.id, b.v FROM c a JOIN c b ON a.k = b.id$$);
SELECT try('SELECT v, count(*) FROM @_pairs x JOIN @_pairs y USING (id, v) GROUP BY v');
SELECT form(command), outcome(command), same() FROM unnest(ARRAY[
	'INSERT INTO @ (id, k) SELECT -a.id, b.k FROM c a JOIN c b ON a.k = b.id WHERE a.id < 9',
	'UPDATE @ SET v = c.k FROM c WHERE c.id = @.k AND @.id IN (SELECT k FROM c)',
	'DELETE FROM @ WHERE id IN (SELECT k FROM c) AND k NOT IN (SELECT id FROM c WHERE id < 4)'
]) change, concat('WITH c AS (SELECT id, k FROM @) ', change) command;
SET plan_cache_mode = force_generic_plan;
PREPARE pairs (int) AS WITH c AS (SELECT id, k FROM f) SELECT count(*) FROM c a JOIN c b USING (k) WHERE a.id < $1;
SELECT form('EXECUTE pairs (20)');
EXECUTE pairs (20);
EXECUTE pairs (30);
SELECT count(*) FILTER (WHERE a.id < 20), count(*) FILTER (WHERE a.id < 30) FROM h a JOIN h b USING (k);
RESET plan_cache_mode;

\echo -- Privileges are checked as for the CTE, and policies hold in each copy
CREATE ROLE regress_cte_reader;
GRANT USAGE ON SCHEMA twins TO regress_cte_reader;
CALL each('GRANT SELECT (id, k) ON @ TO regress_cte_reader; CREATE POLICY low ON @ USING (id < 50)');
CALL each('ALTER TABLE @ ENABLE ROW LEVEL SECURITY');
SET ROLE regress_cte_reader;
SELECT try('WITH c AS (SELECT id, k FROM @) SELECT DISTINCT a.id FROM c a JOIN c b USING (k)');
SELECT outcome('WITH c AS (SELECT k, v FROM @) SELECT count(*) FROM c a JOIN c b USING (k)');
SELECT outcome('WITH c AS (SELECT k, v FROM @) SELECT count(*) FROM c a JOIN c b USING (k) WHERE false');
RESET ROLE;

\echo -- Copies of copies stay within a limit
SELECT outcome('WITH c0 AS (SELECT id FROM @), '
	|| string_agg(format('c%s AS (SELECT id FROM c%s a JOIN c%2$s b USING (id))', n, n - 1), ', ') || ' TABLE c12')
FROM generate_series(1, 12) n;

\echo -- By cost, a large CTE is copied and takes a join filter. A small result of much work is not
RESET flake.debug_copy_ctes;
DROP VIEW f_pairs, h_pairs;
CALL create_twins('id int, k int, v int');
INSERT INTO f SELECT g, g / 500, g % 3 FROM generate_series(0, 9999) g;
SELECT form(query), node(query) -> 'Actual Rows' = '5', node(query) -> 'Blocks Pruned by Join Filter' FROM concat(
	'WITH c AS (SELECT a.k FROM @ a JOIN @ b ON a.k = b.k AND a.v <> b.v) ',
	'SELECT id FROM @ WHERE id < 5 AND k IN (SELECT k FROM c) AND v IN (SELECT k FROM c)') query;
SELECT form(twice('c AS (SELECT a.k FROM @ a JOIN @ b ON a.k = b.k AND a.v <> b.v INTERSECT SELECT k FROM @)'));

DROP SCHEMA twins CASCADE;
DROP ROLE regress_cte_reader;
