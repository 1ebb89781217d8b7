\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all

-- @o is the outer table and @i the inner. Keys from 12 on have no inner row, 9 has only NULLs in v,
-- and the outer table has no key 7 or 8, where evaluating anything would fail.
CALL each($$
	CREATE TABLE @o (id int NOT NULL, k int, g int, v int, n numeric(8, 2), t text, x float8);
	CREATE TABLE @i (id int NOT NULL, k int, g int, v int, n numeric, t varchar(8), x float8,
		b bigint, u uuid, j jsonb)$$);
ALTER TABLE fo SET ACCESS METHOD flake;
ALTER TABLE fi SET ACCESS METHOD flake;
CALL each($$
	INSERT INTO @o SELECT i, nullif(nullif(nullif(i % 15, 7), 8), 14), nullif(i % 4, 3),
		nullif(i % 11, 5), i % 13 / 2.0, (ARRAY['a', 'A', 'b', 'c'])[i % 5], i % 9
	FROM generate_series(1, 60) i;
	INSERT INTO @i SELECT i, nullif(i % 12, 11), nullif(i % 5, 4),
		CASE WHEN i % 12 = 7 THEN 0 WHEN i % 12 <> 9 AND i <> 50 THEN i % 7 + 1 END,
		round(i % 6 / 2.0, 1 + i % 3), (ARRAY['a', 'B', 'b', 'd'])[i % 5],
		CASE WHEN i % 12 = 8 THEN 1e308 ELSE i % 10 END, i % 12, md5(i::text)::uuid,
		jsonb_build_object('i', i)
	FROM generate_series(1, 90) i;
	ANALYZE @o, @i$$);

CREATE FUNCTION rows_or_error(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format($f$SELECT count(*) || ' rows ' || md5(coalesce(string_agg(q::text, ','
		ORDER BY q::text COLLATE "C"), '')) FROM (%s) q$f$, query) INTO result;
	RETURN result;
EXCEPTION WHEN data_exception OR cardinality_violation OR insufficient_privilege THEN
	RETURN 'error ' || SQLSTATE;
END $$;

CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || replace(query, '@', 'f') INTO plan;
	RETURN plan;
END $$;

-- "guarded" is a join that falls back on the subquery.
CREATE FUNCTION form(query text) RETURNS text LANGUAGE sql AS $$
	SELECT CASE WHEN plan !~ '"Parent Relationship": "SubPlan"' THEN 'joined'
		WHEN plan ~ 'THEN \(SubPlan' AND plan ~ 'Left|Right' THEN 'guarded' ELSE 'kept' END
	FROM (SELECT plan_of(query)::text AS plan) p
$$;

-- The query's form, and the outcome, which must be heap's.
CREATE FUNCTION try(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	on_flake text := rows_or_error(replace(query, '@', 'f'));
	on_heap text := rows_or_error(replace(query, '@', 'h'));
BEGIN
	IF on_flake <> on_heap THEN
		RAISE '%: % on flake, % on heap', query, on_flake, on_heap;
	END IF;
	RETURN form(query) || ', ' || regexp_replace(on_flake, ' [0-9a-f]{32}', '');
END $$;
CREATE FUNCTION selected(expr text) RETURNS text LANGUAGE sql AS $$
	SELECT try(format('SELECT id, %s FROM @o o', expr))
$$;
CREATE FUNCTION filtered(condition text) RETURNS text LANGUAGE sql AS $$
	SELECT try('SELECT id FROM @o o WHERE ' || condition)
$$;
\pset format unaligned
\pset tuples_only on
\set ECHO none

\echo -- Aggregates, and their values over no rows
SELECT selected(e), e FROM unnest(ARRAY[
	'(SELECT count(*) FROM @i WHERE k = o.k)',
	'(SELECT count(v) + 1 FROM @i WHERE o.k = k AND g = o.g)',
	'(SELECT coalesce(sum(v), -1) FROM @i WHERE k = o.k)',
	'(SELECT max(t) IS NULL FROM @i WHERE k = o.k AND t LIKE ''b%'')',
	'(SELECT 0.2 * avg(n) + o.v FROM @i WHERE k = o.k)',
	'(SELECT count(DISTINCT v) FILTER (WHERE g > 1) FROM @i WHERE k = o.k)',
	'(SELECT array_agg(v ORDER BY id) FROM @i WHERE k = o.k)',
	'(SELECT count(*) FROM @i WHERE k = o.k HAVING count(*) <> 8)',
	'(SELECT min(v) FROM @i WHERE k = o.k AND o.v > 3 LIMIT 1)',
	'(SELECT count(*) FROM @i WHERE (k = o.k AND v = 1) OR (k = o.k AND g = 2))',
	'(SELECT count(*) FROM @i a JOIN @i b ON a.id = b.v AND b.k = o.k LEFT JOIN @o c ON c.id = a.id)',
	'(SELECT sum(v) FROM @i WHERE k = o.k GROUP BY k)',
	'(WITH w AS MATERIALIZED (SELECT k, v FROM @i) SELECT sum(v) FROM w WHERE k = o.k)',
	'(SELECT sum(v) FROM @i i WHERE k = o.k AND v > (SELECT avg(v) FROM @i WHERE g = i.g))',
	'(SELECT count(*) FROM @i WHERE k = o.k AND id < extract(year FROM now() - interval ''1 day''))'
]) e;

\echo -- Keys of other types and collations
SELECT selected(e), e FROM unnest(ARRAY[
	'(SELECT count(*) FROM @i WHERE b = o.k)',
	'(SELECT count(*) FROM @i WHERE n = o.n)',
	'(SELECT count(*) FROM @i WHERE n = o.k)',
	'(SELECT count(*) FROM @i WHERE t = o.t COLLATE "C")',
	'(SELECT count(*) FROM @i WHERE lower(t) = upper(o.t) OR lower(t) = upper(o.t))',
	'(SELECT count(*) FROM @i WHERE k = o.k AND k = o.v)',
	'(SELECT count(*) FROM @i WHERE x = o.v::float4)',
	'(SELECT count(*) FROM @i WHERE ARRAY[k, g] = ARRAY[o.k, o.g])',
	'(SELECT count(*) FROM @i WHERE CASE WHEN k = 1 THEN localtimestamp(0) END = CASE WHEN o.k = 1 THEN current_timestamp(0) END)'
]) e;

\echo -- What is not an equality, or could fail for a key that no outer row has
SELECT selected(e), e FROM unnest(ARRAY[
	'(SELECT count(*) FROM @i WHERE k < o.k)',
	'(SELECT count(*) FROM @i WHERE k = o.k OR g = o.g)',
	'(SELECT sum(v + o.v) FROM @i WHERE k = o.k)',
	'(SELECT sum(ln(v)) FROM @i WHERE k = o.k)',
	'(SELECT count(*) FROM @i WHERE k = o.k AND ln(v) > 1)',
	'EXISTS (SELECT FROM @i WHERE k = o.k AND 10 / v > 2 OFFSET 0)',
	'(SELECT count(*) FROM @i WHERE k = o.k AND random() < 2)',
	'(SELECT count(*) FROM @i a LEFT JOIN @i b ON b.id = a.id AND b.k = o.k WHERE b.id IS NULL)',
	'CASE WHEN k <> 0 THEN (SELECT count(*) FROM @i WHERE k = ln(o.k)) END',
	'(SELECT count(*) FROM @i WHERE k = o.k GROUP BY ROLLUP (k) LIMIT 1)'
]) e;

\echo -- Errors are for the rows that reach them
SELECT filtered(e), e FROM unnest(ARRAY[
	'(SELECT 100 / sum(v) FROM @i WHERE k = o.k) > 2',
	'100 / (SELECT sum(v) FROM @i WHERE k = o.k) = v',
	'(SELECT 100 / count(*) FROM @i WHERE k = o.k) > 3',
	'k < 11 AND (SELECT 100 / count(*) FROM @i WHERE k = o.k) > 12',
	'CASE WHEN k < 11 THEN (SELECT 100 / count(*) FROM @i WHERE k = o.k) > 12 END',
	'v NOT IN (SELECT v FROM @i WHERE k = 7) AND 10 / v + 1 > 2'
]) e;
SELECT try('SELECT * FROM (SELECT (SELECT sum(v) FROM @i WHERE k = o.k) s FROM @o o) q WHERE 100 / s > 2');
SELECT try('SELECT id, (SELECT v FROM @i WHERE k = o.k) FROM @o o ORDER BY k DESC, id LIMIT 5');

\echo -- Arithmetic is guarded, and only rows at risk run the subquery
SELECT selected(e), e FROM unnest(ARRAY[
	'(SELECT avg(x) FROM @i WHERE k = o.k)',
	'(SELECT sum(x) FROM @i WHERE k = o.v)',
	'(SELECT max(x) + sum(x / 1e10) FROM @i WHERE k = o.v)',
	'(SELECT sum(x * x + v) FROM @i WHERE k = o.k)',
	'(SELECT sum(10 / v) FROM @i WHERE k = o.k)',
	'(SELECT sum(10 % v) FROM @i WHERE k = o.v)',
	'(SELECT sum(1.0 / v) FROM @i WHERE k = o.k)',
	'(SELECT count(*) FROM @i WHERE k = o.k AND 10 / v > 2)',
	'(SELECT count(*) FROM @i WHERE k = o.v AND 10 / v > 2)',
	'(SELECT max(v * 306783378) FROM @i WHERE k = o.k)',
	'(SELECT max(v * 306783379) FROM @i WHERE k = o.k)',
	'(SELECT max(date ''2026-01-01'' - v) FROM @i WHERE k = o.k)',
	'(SELECT v FROM @i WHERE id = o.id - 1)',
	'(SELECT v FROM @i WHERE id = o.id + 2147483600)',
	'CASE WHEN k <> 0 THEN (SELECT count(*) FROM @i WHERE k = 10 / o.k) END'
]) e;

\echo -- Without an aggregate
SELECT selected(e), e FROM unnest(ARRAY[
	'(SELECT n FROM @i WHERE id = o.k)',
	'(SELECT t FROM @i WHERE id = o.v)',
	'(SELECT (u, j, x, v IS NULL, o.id)::text FROM @i WHERE id = o.k)',
	'(SELECT i FROM @i i WHERE id = o.k)',
	'(SELECT 1 FROM @i WHERE id = o.k)',
	'(SELECT 10 / v FROM @i WHERE id = o.k)',
	'(SELECT v FROM @i WHERE k = o.k)',
	'CASE WHEN k > 10 THEN (SELECT v FROM @i WHERE k = o.k) END',
	'(SELECT DISTINCT b FROM @i WHERE k = o.k)',
	'(SELECT sum(v) FROM @i WHERE k = o.k GROUP BY g)',
	'(SELECT coalesce(v, -1) FROM @i WHERE k = o.k ORDER BY g DESC, id LIMIT 1)'
]) e;

\echo -- EXISTS and IN as values, and under OR
SELECT selected(e), filtered('v = 1 OR ' || e), filtered('v = 1 OR NOT ' || e), e FROM unnest(ARRAY[
	'EXISTS (SELECT FROM @i WHERE k = o.k AND v > 6)',
	'EXISTS (SELECT 1 / 0 FROM @i WHERE k = o.k AND o.g = 1 LIMIT 1)',
	'EXISTS (SELECT FROM @i WHERE k = o.k GROUP BY g HAVING sum(v) > 10)',
	'EXISTS (SELECT count(*) FROM @i WHERE k = o.k)',
	'v IN (SELECT v FROM @i)',
	'v IN (SELECT v FROM @i WHERE v > 3)',
	'v IN (SELECT v FROM @i WHERE id < 0)',
	'v IN (SELECT v FROM @i WHERE k = o.k)',
	'v <> ALL (SELECT b FROM @i WHERE g = o.g)',
	'v IN (SELECT max(v) FROM @i GROUP BY k UNION SELECT 1)',
	'(k, v) IN (SELECT k, v FROM @i)',
	'v > ANY (SELECT v FROM @i WHERE k = o.k)'
]) e;

\echo -- As whole conditions
SELECT filtered(e), e FROM unnest(ARRAY[
	'id NOT IN (SELECT id FROM @i WHERE v > 3)',
	'v NOT IN (SELECT v FROM @i)',
	'v NOT IN (SELECT v FROM @i WHERE v > 3)',
	'v NOT IN (SELECT v FROM @i WHERE id < 0)',
	'v NOT IN (SELECT v FROM @i WHERE k = o.k)',
	'v NOT IN (SELECT v FROM @i WHERE k < o.k)',
	'(k, v) NOT IN (SELECT k, v FROM @i WHERE id < 11)',
	'(k, t) <> ALL (SELECT b, t FROM @i WHERE g = o.g)',
	'id NOT IN (SELECT b.id FROM @i a LEFT JOIN @i b ON b.id = a.k)',
	'v NOT IN (SELECT max(v) FROM @i WHERE g = o.g GROUP BY k)',
	'v NOT IN (SELECT id FROM @i ORDER BY id LIMIT 3)',
	'v IN (SELECT v FROM @i WHERE k = o.k)',
	'NOT EXISTS (SELECT FROM @i a JOIN @i b ON a.id = b.v AND b.k = o.k)',
	'(SELECT count(*) FROM @i WHERE k = o.k) > 0',
	'(SELECT count(*) FROM @i WHERE k = o.k) = 0'
]) e;

\echo -- In other clauses and at other levels
SELECT try(replace(q, '#', '(SELECT sum(v) FROM @i WHERE k = o.k)')), q FROM unnest(ARRAY[
	'SELECT k, count(*), # FROM @o o GROUP BY k HAVING sum(v) < # AND count(*) > 1',
	'SELECT k, g + 1, grouping(k), # FROM @o o GROUP BY ROLLUP (k, g + 1)',
	'SELECT #, sum(#), count(*) FROM @o o GROUP BY 1 HAVING count(*) > 1',
	'SELECT k, sum(#), #, rank() OVER (ORDER BY sum(v)) FROM @o o GROUP BY k ORDER BY 3, 1 LIMIT 7',
	'SELECT g, (SELECT count(*) FROM @i WHERE k = max(o.k)) FROM @o o GROUP BY g',
	'SELECT g FROM @o GROUP BY g HAVING count(v) NOT IN (SELECT id FROM @i WHERE v = 7)',
	'SELECT DISTINCT sum(v) OVER (PARTITION BY #) FROM @o o',
	'SELECT o.id, p.id FROM @o p LEFT JOIN @o o ON o.id = p.k WHERE coalesce(#, 0) < 30',
	'SELECT o.id FROM @o p LEFT JOIN @o o ON o.id = p.k WHERE o.id NOT IN (SELECT id FROM @i WHERE v = 7)',
	'SELECT o.id, p.id FROM @o p FULL JOIN (@o o JOIN @o r ON r.id = coalesce(#, 1)) ON o.id = p.k',
	'SELECT k, (SELECT count(*) FROM @i WHERE k = j.k) FROM (@o a FULL JOIN @o b USING (k)) j',
	'SELECT id FROM @o p WHERE EXISTS (SELECT FROM @o o WHERE o.id = p.v AND # > 30)',
	'SELECT id, s FROM @o p, LATERAL (SELECT # s FROM @o o WHERE o.id = p.v) l',
	'SELECT # FROM @o o UNION ALL SELECT 1',
	'WITH w AS (SELECT k, g, sum(v * 2) v FROM @i GROUP BY k, g) SELECT * FROM w o WHERE v > (SELECT avg(v) FROM w WHERE g = o.g)',
	'WITH w AS (SELECT k, v FROM @i) SELECT k, (SELECT count(*) FROM w WHERE v = o.k) FROM w o GROUP BY k',
	'WITH w AS (SELECT k, v FROM @i) SELECT v NOT IN (SELECT max(v) FROM w GROUP BY k) FROM @o',
	'SELECT id, (SELECT max(v) FROM @i i WHERE k = o.k AND v < (SELECT max(v) FROM @i WHERE g = i.g AND k = o.v)) FROM @o o',
	'SELECT array_agg(id) FROM (SELECT id FROM (SELECT * FROM @o ORDER BY v, id) o WHERE # > 30) q'
]) q;
\set ECHO all

-- Values that a collation calls equal are one key.
CALL create_icu_collation('caseless', 'und-u-ks-level2', is_deterministic => false);
SELECT selected('(SELECT count(*) FROM @i WHERE t = o.t COLLATE caseless)'),
	selected('t COLLATE caseless IN (SELECT t FROM @i WHERE k = o.k)');

-- The result keeps its type modifier.
CREATE TABLE made AS SELECT (SELECT t FROM fi WHERE id = o.k) FROM fo o;
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'made'::regclass AND attnum = 1;

-- A condition that rejects a count of 0 makes an inner join.
SELECT plan_of('SELECT FROM @o o WHERE (SELECT count(*) FROM @i WHERE k = o.k) ' || test)::text ~ 'Left|Right'
FROM unnest('{> 0, < 9}'::text[]) test;

-- Changes of flake tables get joins, but those of heap tables and row locks do not.
BEGIN;
SELECT form(c), outcome(c) FROM unnest(ARRAY[
	'UPDATE @o o SET v = (SELECT count(*) FROM @i WHERE k = o.k) WHERE g NOT IN (SELECT v FROM @i WHERE k = o.k)',
	'DELETE FROM @o o WHERE v < (SELECT avg(v) FROM @o WHERE g = o.g)',
	'UPDATE made SET t = (SELECT max(t) FROM @i WHERE t = made.t)',
	'SELECT (SELECT count(*) FROM @i WHERE k = o.k) FROM @o o FOR UPDATE',
	'SELECT (SELECT count(*) FROM @i WHERE k = o.k) FROM ho o FOR UPDATE']) c;
SELECT same('TABLE @o');
ROLLBACK;

-- A cursor on one table can still be positioned.
BEGIN;
DECLARE c CURSOR FOR SELECT id, (SELECT count(*) FROM fi WHERE k = o.k) FROM fo o WHERE id = 9;
FETCH c;
DELETE FROM fo WHERE CURRENT OF c RETURNING id;
ROLLBACK;

-- Parameters, in a plan for all values and in one for these
PREPARE limited(int) AS
	SELECT sum((SELECT count(*) FROM fi WHERE k = o.k AND v > 10 / $1)) FROM fo o WHERE k <= $1 - 1;
SET plan_cache_mode = force_generic_plan;
EXECUTE limited(0);
EXECUTE limited(5);
SET plan_cache_mode = force_custom_plan;
EXECUTE limited(5);
RESET plan_cache_mode;

-- Views, partitions and domains
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CALL each($$
	CREATE VIEW @v WITH (security_barrier) AS SELECT * FROM @i WHERE k <> 7;
	CREATE TABLE @p (id positive, k int NOT NULL) PARTITION BY RANGE (k)$$);
CREATE TABLE fp1 PARTITION OF fp DEFAULT USING flake;
CREATE TABLE hp1 PARTITION OF hp DEFAULT;
CALL each('INSERT INTO @p SELECT i, i FROM generate_series(1, 5) i');
SELECT selected('(SELECT 10 / min(v) FROM @v WHERE k = o.v)'),
	selected('(SELECT id FROM @p WHERE k = o.k)'), filtered('id NOT IN (SELECT k FROM @p)');

-- The order of a sorted CTE, a function or a list of values stays where the result shows it.
SELECT try(replace(q, '#', '(SELECT max(id) FROM @i WHERE k = o.k)')) FROM unnest(ARRAY[
	'WITH o AS (SELECT * FROM @o ORDER BY v, id) SELECT id, # FROM o LIMIT 4',
	'SELECT id, # FROM (SELECT * FROM (SELECT * FROM @o ORDER BY v, id) s WHERE id > 2) o LIMIT 4',
	'SELECT row_number() OVER (), # FROM (VALUES (5), (3), (9)) o (k) ORDER BY 1',
	'SELECT ARRAY(SELECT # FROM unnest(ARRAY[5, 3, 9, 1]) o (k))',
	'SELECT array_agg(#) FROM generate_series(9, 1, -1) o (k)',
	'SELECT sum(#) FROM generate_series(9, 1, -1) o (k)',
	'SELECT k, # FROM generate_series(9, 1, -1) o (k) ORDER BY k']) q;

-- Looking for flake tables does not lock the heap partitions that are pruned.
CREATE TABLE heap_parts (k int) PARTITION BY LIST (k);
CREATE TABLE heap_part1 PARTITION OF heap_parts FOR VALUES IN (1) USING heap;
CREATE TABLE heap_part2 PARTITION OF heap_parts FOR VALUES IN (2) USING heap;
BEGIN;
SELECT count((SELECT max(v) FROM hi WHERE k = p.k)) FROM heap_parts p WHERE k = 1;
SELECT relation::regclass FROM pg_locks
WHERE pid = pg_backend_pid() AND relation IN ('heap_part1'::regclass, 'heap_part2'::regclass);
COMMIT;

-- The second look for NULLs does not double the query at each level.
SELECT try(repeat('SELECT k FROM @o WHERE (k IN (', 20) || 'SELECT k FROM @i' || repeat(')) IS NOT NULL', 20));

-- Privileges and row security
CREATE ROLE regress_flake_subqueries;
GRANT USAGE ON SCHEMA twins TO regress_flake_subqueries;
CALL each($$
	GRANT SELECT (id, k) ON @o, @i TO regress_flake_subqueries;
	ALTER TABLE @i ENABLE ROW LEVEL SECURITY;
	CREATE POLICY visible ON @i USING (id <= 12)$$);
SET ROLE regress_flake_subqueries;
SELECT selected('(SELECT id FROM @i WHERE k = o.k)'), filtered('id NOT IN (SELECT id FROM @i)');
SELECT rows_or_error(q) FROM unnest(ARRAY[
	'SELECT (SELECT sum(v) FROM fi WHERE k = o.k) FROM fo o',
	'SELECT id FROM fo WHERE id NOT IN (SELECT v FROM fi)',
	'SELECT sum(v), (SELECT count(*) FROM fi WHERE k = o.k) FROM fo o GROUP BY k']) q;

-- They are checked as on heap for a subquery that never runs.
SELECT outcome(q) FROM unnest(ARRAY[
	'SELECT (SELECT count(*) FROM @i WHERE v = o.k) FROM @o o WHERE false',
	'SELECT (SELECT count(i) FROM @i i WHERE k = o.k) FROM @o o WHERE false',
	'SELECT CASE WHEN false THEN (SELECT count(*) FROM @i WHERE v = o.k) END FROM @o o',
	'SELECT id FROM (SELECT id, (SELECT max(v) FROM @i WHERE k = o.k) FROM @o o) q',
	'WITH w AS (TABLE @i) SELECT id FROM @o o WHERE false AND id NOT IN (SELECT v FROM w)']) q;
RESET ROLE;

-- A cached plan follows the role, its memberships and its grants. An error undoes the change.
CREATE ROLE regress_flake_subquery_readers;
GRANT SELECT ON fi TO regress_flake_subquery_readers;
PREPARE never AS SELECT (SELECT count(*) FROM fi WHERE v = o.k) FROM fo o WHERE false;
CREATE FUNCTION never_after(change text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE change;
	SET LOCAL ROLE regress_flake_subqueries;
	EXECUTE 'EXECUTE never';
	RESET ROLE;
	RETURN 'runs';
EXCEPTION WHEN insufficient_privilege THEN
	RETURN SQLSTATE;
END $$;
EXECUTE never;
SELECT never_after(change), change FROM unnest(ARRAY[
	'SELECT',
	'GRANT regress_flake_subquery_readers TO regress_flake_subqueries',
	'REVOKE regress_flake_subquery_readers FROM regress_flake_subqueries',
	'SELECT',
	'REVOKE SELECT ON fi FROM regress_flake_subquery_readers']) change;

-- Nor does a rewrite need a function that the user may not call.
BEGIN;
REVOKE EXECUTE ON FUNCTION flake.too_many_rows FROM PUBLIC;
SET LOCAL ROLE regress_flake_subqueries;
SELECT selected('(SELECT id FROM @i WHERE k = o.k)');
ROLLBACK;

-- Left to itself, it rewrites for large tables, unless an index serves the few outer rows.
RESET flake.engine;
SELECT form('SELECT (SELECT count(*) FROM @i WHERE k = o.k) FROM @o o');
CREATE TABLE large USING flake AS SELECT i AS id, i / 2 AS k FROM generate_series(1, 40000) i;
CREATE INDEX ON large (k);
SELECT form('SELECT (SELECT max(id) FROM large WHERE k = o.k) FROM ' || rows)
FROM unnest('{fo o WHERE id = 1, large o}'::text[]) rows;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_subqueries, regress_flake_subquery_readers;
