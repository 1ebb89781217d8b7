-- The planner's estimates follow each load without ANALYZE.
CREATE SCHEMA statistics;
SET search_path = statistics;
SET flake.engine = off;
SET flake.inline_rows = 0;
SET flake.partition_rows = 1000;

CREATE FUNCTION plan(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	result jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO result;
	RETURN result -> 0 -> 'Plan';
END $$;

-- The true number of rows, and whether the estimate is within 20% and 5 rows of it.
CREATE FUNCTION judge(query text, OUT actual bigint, OUT estimate text) LANGUAGE plpgsql AS $$
DECLARE
	planned float8 := plan(query) -> 'Plan Rows';
BEGIN
	EXECUTE format('SELECT count(*) FROM (%s) q', query) INTO actual;
	estimate := CASE WHEN planned > actual * 1.2 + 5 THEN 'high'
					 WHEN planned < actual * 0.8 - 5 THEN 'low' ELSE 'good' END;
END $$;

CREATE DOMAIN amount AS int;
CREATE TABLE t (id int, skewed bigint, scattered amount, sparse smallint, price numeric(8, 2),
				ratio float8, day date, at timestamptz, name text COLLATE "C", kind varchar(20),
				key uuid, nothing int, common int)
	USING flake WITH (autovacuum_enabled = off);
CREATE VIEW source AS
	SELECT i, i::bigint * i AS skewed, i * 7919 % 1000 AS scattered,
		   CASE WHEN i % 4 = 0 THEN i % 50 END AS sparse, i * 31 % 10000 / 100.0 AS price,
		   i / 1000.0 AS ratio, date '2020-01-01' + (i - 1) / 100 AS day,
		   timestamptz '2020-01-01 00:00+00' + i * interval '1 minute' AS at,
		   chr(97 + i % 26) || chr(97 + i / 26 % 26) || repeat('x', 38) AS name,
		   'kind' || i % 8 AS kind, md5(i::text)::uuid AS key, NULL::int AS nothing,
		   CASE WHEN i % 2 = 0 THEN 0 ELSE i % 1000 END AS common
	FROM generate_series(1, 40000) i;
INSERT INTO t SELECT * FROM source WHERE i <= 20000;

SELECT filter, (judge('SELECT 1 FROM t WHERE ' || filter)).*
FROM unnest(ARRAY[
	'id = 7', 'id < 3000', 'id BETWEEN 5000 AND 5400', 'id > 30000', 'skewed < 4000000',
	'scattered = 3', 'scattered >= 900', 'sparse IS NULL', 'sparse = 4', 'sparse < 25',
	'price < 12.5', 'ratio > 15', $$day = '2020-02-01'$$, $$day >= '2020-07-01'$$,
	$$at < '2020-01-03 00:00+00'$$, $$name < 'g'$$, $$kind = 'kind3'$$,
	$$kind IN ('kind1', 'kind2')$$, 'key = md5(1::text)::uuid', 'nothing IS NOT NULL']) filter;

SELECT query, (judge(query)).*
FROM unnest(ARRAY[
	'SELECT DISTINCT id FROM t', 'SELECT DISTINCT name FROM t', 'SELECT DISTINCT day FROM t',
	'SELECT DISTINCT kind FROM t',
	'SELECT 1 FROM t a JOIN t b USING (id)']) query;

SELECT plan('SELECT name FROM t') -> 'Plan Width' AS name,
	   plan('SELECT kind FROM t') -> 'Plan Width' AS kind;

-- Columns that were added later count as their defaults.
ALTER TABLE t ADD added int DEFAULT 5, ADD absent text;
SELECT filter, (judge('SELECT 1 FROM t WHERE ' || filter)).*
FROM unnest(ARRAY['added = 5', 'added > 5', 'absent IS NULL']) filter;
ALTER TABLE t DROP added, DROP absent;

ALTER TABLE t ALTER kind SET (n_distinct = 100);
SELECT plan('SELECT DISTINCT kind FROM t') -> 'Plan Rows' AS fixed_distinct;
ALTER TABLE t ALTER kind RESET (n_distinct);

-- Only ANALYZE knows common values. Its statistics outlast a small load, except where that load
-- lies beyond them, and give way after a large one.
SELECT * FROM judge('SELECT 1 FROM t WHERE common = 0');
ANALYZE t;
SELECT * FROM judge('SELECT 1 FROM t WHERE common = 0');
INSERT INTO t SELECT * FROM source WHERE i BETWEEN 20001 AND 21000;
SELECT * FROM judge('SELECT 1 FROM t WHERE common = 0');
SELECT * FROM judge('SELECT 1 FROM t WHERE id > 20000');
BEGIN;
INSERT INTO t (sparse) SELECT 1 FROM generate_series(1, 20000);
SELECT * FROM judge('SELECT 1 FROM t WHERE id IS NULL');
ROLLBACK;
SELECT * FROM judge('SELECT 1 FROM t WHERE id IS NULL');

-- From here on the tables are small, and would have no statistics of their own.
SET flake.engine = force;

-- Bounds that are infinite, extreme or cut inside a character do no harm.
CREATE TABLE edge (n bigint, f float8, r real, d numeric, day date, s text COLLATE "C") USING flake;
INSERT INTO edge VALUES
	(-9223372036854775808, -1.7e308, 'NaN', 'NaN', '-infinity', 'a' || repeat('€', 200)),
	(9223372036854775807, 1.7e308, '-Infinity', 1e30, 'infinity', repeat('€', 200));
SELECT count(*) FROM edge
WHERE n > 0 AND f > 0 AND r < 0 AND d > 0 AND day > '2020-01-01' AND s > 'b' AND s LIKE '€%';

-- An operator that leaks its argument sees bounds only of columns that the user may read whole.
CREATE FUNCTION leak(a int, b int) RETURNS bool LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
	RAISE EXCEPTION 'leaked';
END $$;
CREATE OPERATOR <<< (FUNCTION = leak, LEFTARG = int, RIGHTARG = int, RESTRICT = scalarltsel);
CREATE FUNCTION leaks(source text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	PERFORM plan(format('SELECT 1 FROM %s <<< 0', source));
	RETURN false;
EXCEPTION
	WHEN raise_exception THEN RETURN true;
	WHEN insufficient_privilege THEN RETURN false;
END $$;

CREATE TABLE parent (open int, secret int) PARTITION BY RANGE (open);
CREATE TABLE child PARTITION OF parent DEFAULT USING flake;
CREATE TABLE guarded (open int) USING flake;
INSERT INTO parent SELECT i, i FROM generate_series(1, 100) i;
INSERT INTO guarded SELECT generate_series(1, 100);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON guarded USING (open < 10);
CREATE VIEW barrier WITH (security_barrier) AS SELECT open FROM child WHERE open < 10;
CREATE ROLE regress_statistics_reader;
GRANT USAGE ON SCHEMA statistics TO regress_statistics_reader;
GRANT SELECT (open) ON parent TO regress_statistics_reader;
GRANT SELECT ON guarded, barrier TO regress_statistics_reader;

SET ROLE regress_statistics_reader;
SELECT source, leaks(source)
FROM unnest(ARRAY['parent WHERE open', 'parent WHERE secret', 'child WHERE open',
				  'guarded WHERE open', 'barrier WHERE open']) source;
RESET ROLE;
SELECT leaks('guarded WHERE open');

SET client_min_messages = warning;
DROP SCHEMA statistics CASCADE;
DROP ROLE regress_statistics_reader;
