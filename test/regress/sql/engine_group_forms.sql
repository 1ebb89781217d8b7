-- DISTINCT, aggregates that need an order, and grouping sets give heap's results.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/grouping.psql
\set ECHO all
CREATE AGGREGATE glue(text) (sfunc = textcat, stype = text, initcond = '');
CREATE AGGREGATE safe_glue(text) (sfunc = textcat, stype = text, initcond = '', parallel = safe);
CREATE FUNCTION add_digit(int, int2) RETURNS int STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT $1 * 10 + $2';
CREATE AGGREGATE digits(int2) (sfunc = add_digit, stype = int, initcond = 0, parallel = safe);
CREATE AGGREGATE spoiling(int) (sfunc = array_append, stype = int[], finalfunc = cardinality,
	finalfunc_modify = read_write);

-- DISTINCT, and keys that can only be sorted or only be hashed.
SELECT always_same(query) FROM unnest(ARRAY[
	'SELECT DISTINCT k, s FROM @',
	'SELECT count(*) FROM (SELECT DISTINCT n, ci FROM @) q',
	'SELECT DISTINCT bits, ok FROM @',
	'SELECT bits, k, sum(m), max(s) FROM @ GROUP BY 1, 2',
	'SELECT x, a, count(*) FROM @ GROUP BY 1, 2',
	'SELECT k, count(*) FROM @ WHERE k = 9 GROUP BY k',
	'SELECT k, grouping(k), count(*) FROM @ WHERE k = 2 GROUP BY k'
]) query;

-- PostgreSQL does not sort by keys that are constant, so nothing brings their rows together.
-- The call gets an edge, which deals the rows out. Only a whole query streams from workers.
CREATE FUNCTION rows_from_workers(query text, OUT rows bigint) LANGUAGE plpgsql
SET flake.skew_handling = force SET max_parallel_workers_per_gather = 2 SET parallel_setup_cost = 0
SET enable_hashagg = off AS $$
BEGIN
	EXECUTE replace(replace(query, '@', 'f'), 'k = 2', 'k = 2 AND initcap(id::text) > ''''');
	GET DIAGNOSTICS rows = ROW_COUNT;
END $$;
SELECT always_same(query, true), rows_from_workers(query) FROM unnest(ARRAY[
	'SELECT k, count(DISTINCT s), array_agg(id ORDER BY id) FROM @ WHERE k = 2 GROUP BY k',
	'SELECT k, count(DISTINCT s) FROM @ WHERE k = 2 GROUP BY k ORDER BY k LIMIT 5',
	'SELECT k, ok, count(DISTINCT s) FROM @ WHERE k = 2 GROUP BY k, ok ORDER BY ok',
	'SELECT 3::text, count(DISTINCT a.s), count(*) FROM @ a RIGHT JOIN @ b ON a.id = b.k GROUP BY 1',
	'SELECT k FROM @ WHERE k = 2 GROUP BY k',
	'SELECT DISTINCT k FROM @ WHERE k = 2',
	'SELECT DISTINCT ON (k) k FROM @ WHERE k = 2',
	'SELECT k, count(*) FROM @ WHERE k = 2 GROUP BY ROLLUP (k) ORDER BY k + 0',
	'SELECT k FROM @ WHERE k = 2 INTERSECT ALL SELECT k FROM @ WHERE k = 2 AND ok',
	'SELECT k, count(*) OVER (PARTITION BY k), rank() OVER (ORDER BY k) FROM @ WHERE k = 2'
]) query;

-- States that saw no row are combined, and then handed on again.
SELECT always_same($$SELECT k, ok, var_pop(n) FILTER (WHERE id < 0),
	sum(id * interval '1 day') FILTER (WHERE id < 0) FROM @ GROUP BY ROLLUP (k, ok)$$);

-- DISTINCT aggregates.
SELECT always_same(query) FROM unnest(ARRAY[
	'SELECT count(DISTINCT id) FROM @',
	'SELECT count(DISTINCT s), sum(DISTINCT m), count(DISTINCT ci), count(*), max(s), avg(r) FROM @',
	'SELECT count(DISTINCT s), count(*), sum(m) FROM @ WHERE id < 0',
	'SELECT k, count(DISTINCT n), avg(DISTINCT m), count(DISTINCT k), count(DISTINCT r) FROM @ GROUP BY k',
	'SELECT s, count(DISTINCT k), sum(n), min(c), bool_or(ok) FROM @ GROUP BY s HAVING count(DISTINCT m) > 6',
	'SELECT c, sum(DISTINCT 10 / k) FILTER (WHERE k > 0), count(DISTINCT k) FILTER (WHERE ok) FROM @ GROUP BY c',
	'SELECT k, array_agg(DISTINCT m ORDER BY m DESC) FILTER (WHERE id < 99), count(*) FROM @ GROUP BY k',
	'SELECT k, string_agg(DISTINCT s, '',''), array_agg(DISTINCT ok), glue(DISTINCT c) FROM @ GROUP BY k',
	'SELECT k, count(DISTINCT bits), count(DISTINCT a), regr_count(DISTINCT k, m) FROM @ GROUP BY k',
	'SELECT k, count(DISTINCT (c, ok)) FROM @ GROUP BY k'
]) query;

-- ORDER BY in the call, ordered sets, and aggregates that see the order of a subquery.
SELECT always_same(query) FROM unnest(ARRAY[
	'SELECT string_agg(s, '','' ORDER BY id DESC), count(*) FROM @',
	'SELECT array_agg(id ORDER BY id), rank(3) WITHIN GROUP (ORDER BY k) FROM @ WHERE id < 0',
	'SELECT s, array_agg(id ORDER BY k, id), jsonb_agg(k ORDER BY k), sum(m) FROM @ GROUP BY s',
	'SELECT k, safe_glue(s ORDER BY id), array_agg(m ORDER BY m DESC), count(DISTINCT c) FROM @ GROUP BY k',
	'SELECT k, glue(s ORDER BY 10 / k, id) FILTER (WHERE k > 0) FROM @ GROUP BY k',
	'SELECT s, percentile_cont(0.5) WITHIN GROUP (ORDER BY r), mode() WITHIN GROUP (ORDER BY k) FROM @ GROUP BY s',
	'SELECT k, percentile_disc(k / 4.0) WITHIN GROUP (ORDER BY s), dense_rank(k, ''s5'') WITHIN GROUP (ORDER BY k, s)
	 FROM @ GROUP BY k HAVING mode() WITHIN GROUP (ORDER BY c) > ''''',
	'SELECT array_agg(id), safe_glue(s) FROM (SELECT * FROM @ ORDER BY m, id) q',
	'SELECT s, array_agg(id), string_agg(c, ''-''), json_agg(m) FROM (SELECT * FROM @ ORDER BY s, id DESC) q GROUP BY s',
	'SELECT k, array_agg(id), mode() WITHIN GROUP (ORDER BY s) FROM (SELECT * FROM @ ORDER BY k, id DESC) q GROUP BY k',
	'SELECT s, jsonb_object_agg(id, m), length(glue(c)), cardinality(array_agg(a)), spoiling(id) FROM @ GROUP BY s',
	'SELECT id, string_agg(s, ''''), jsonb_agg(ok), safe_glue(c) FROM @ GROUP BY id',
	'SELECT id % 900, digits(k), sum(m / 7::float8) FROM (SELECT * FROM @ ORDER BY id DESC) q GROUP BY 1'
]) query;

-- Grouping sets.
SELECT always_same(query) FROM unnest(ARRAY[
	'SELECT k, c, s, grouping(k, s), count(*), sum(m), avg(n), max(s), min(k) FROM @ GROUP BY ROLLUP (k, c, s)',
	'SELECT k, ok, grouping(ok), sum(r), stddev(m) FROM @ GROUP BY CUBE (k, ok) HAVING grouping(k) = 0 OR count(*) > 999',
	'SELECT id, s, count(*) FILTER (WHERE ok) FROM @ GROUP BY GROUPING SETS (id, s, s, (), ())',
	'SELECT k, count(*), count(DISTINCT s) FROM @ WHERE id < 0 GROUP BY GROUPING SETS (k, (), ())',
	'SELECT k, c, grouping(k, c), count(DISTINCT s), sum(DISTINCT k) FROM @ GROUP BY CUBE (k, c)',
	'SELECT k, c, array_agg(k ORDER BY id), count(DISTINCT k), count(*) FROM @ GROUP BY ROLLUP (c, k)',
	'SELECT bits, k, grouping(bits), sum(k), length(glue(s)) FROM @ GROUP BY CUBE (bits, k)',
	'SELECT bits, count(*), mode() WITHIN GROUP (ORDER BY k) FROM @ WHERE id < 0 GROUP BY ROLLUP (bits)',
	'SELECT x, id % 2, cardinality(array_agg(id)) FROM @ GROUP BY GROUPING SETS (x, id % 2, ())',
	'SELECT count(*) FROM @ GROUP BY GROUPING SETS ((), ())'
]) query;

-- The order that PostgreSQL's own node would have given.
SELECT always_same(query, true) FROM unnest(ARRAY[
	'SELECT s, k, sum(m) FROM @ GROUP BY s, k ORDER BY s DESC, k NULLS FIRST',
	'SELECT count(*) FROM @ GROUP BY s HAVING count(*) > 6 ORDER BY s LIMIT 9',
	'SELECT DISTINCT c, k FROM @ ORDER BY k, c',
	'SELECT s, count(DISTINCT k), array_agg(id ORDER BY id) FROM @ GROUP BY s ORDER BY s',
	'SELECT c, id % 2, count(*) FROM @ GROUP BY ROLLUP (1, 2) ORDER BY 1, 2',
	'SELECT k, (SELECT count(DISTINCT s) FROM @ i WHERE i.id < o.k * 90) FROM generate_series(0, 4) o(k) ORDER BY k'
]) query;

-- A column that depends on the key is not compared, so its type needs no equality.
CREATE TABLE documents (id int PRIMARY KEY, body json) USING flake;
INSERT INTO documents VALUES (1, '{"a": 1}'), (2, NULL);
SELECT id, body, count(DISTINCT id), count(*) FROM documents GROUP BY id ORDER BY id;

SET enable_sort = off;
SELECT operators(query) FROM unnest(ARRAY[
	'SELECT DISTINCT k FROM @',
	'SELECT k, count(DISTINCT s), count(DISTINCT m), sum(m) FROM @ GROUP BY k ORDER BY 2',
	'SELECT k, c, sum(m) FROM @ GROUP BY CUBE (k, c)',
	'SELECT array_agg(id ORDER BY m) FROM @'
]) query;

DROP SCHEMA twins CASCADE;
