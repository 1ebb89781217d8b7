-- INSERT ... SELECT and CREATE TABLE AS on several processes: rows, order and layout.
CREATE SCHEMA load_insert;
SET search_path = load_insert;
SET flake.skew_handling = force;
SET flake.engine = force;
SET flake.partition_rows = 1000;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;

CREATE TABLE heap_source AS
SELECT id, id % 10 AS k, CASE WHEN id % 7 > 0 THEN 'v' || id % 300 END AS t, id * 0.25 AS n
FROM generate_series(1, 12000) AS id;
CREATE TABLE source USING flake WITH (autovacuum_enabled = off) AS SELECT * FROM heap_source;
CREATE TABLE heap_keys AS SELECT g % 10 AS k, g AS v FROM generate_series(1, 30) AS g;
CREATE TABLE keys USING flake AS SELECT * FROM heap_keys;
CREATE TABLE target (id int, k int, t text, n numeric) USING flake;
CREATE TABLE twin (LIKE target);

-- What EXPLAIN ANALYZE reports of a statement's load.
CREATE FUNCTION run(statement text, OUT loaded bigint, OUT reordered bigint, OUT launched boolean)
LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || statement INTO plan;
	loaded := (SELECT sum(r::bigint) FROM jsonb_path_query(plan,
		'strict $.** ? (@.Operator == "Parallel Load").Rows') AS r);
	reordered := (SELECT sum(r::bigint) FROM jsonb_path_query(plan, 'strict $.**."Rows Reordered"') AS r);
	launched := plan @? 'strict $.**."Workers Launched" ? (@ > 0)';
END $$;

-- Loads the query into "target", and with heap tables into "twin". "in_order" is by id.
CREATE FUNCTION load(query text, OUT loaded bigint, OUT as_on_heap boolean, OUT in_order boolean,
	OUT mostly_full boolean)
LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE target, twin;
	loaded := (run('INSERT INTO target ' || query)).loaded;
	SET LOCAL flake.engine = off;
	EXECUTE 'INSERT INTO twin ' || regexp_replace(query, '\m(source|keys)\M', 'heap_\1', 'g');
	as_on_heap := (SELECT (count(*), sum(hashtext(r::text))) FROM target AS r) IS NOT DISTINCT FROM
		(SELECT (count(*), sum(hashtext(r::text))) FROM twin AS r);
	in_order := (SELECT bool_and(id >= previous) FROM (SELECT id, lag(id) OVER () AS previous FROM target) AS r);
	mostly_full := (SELECT count(*) <= sum(rows) / 500.0 + 2 FROM flake.partitions_of('target'));
	SET LOCAL flake.engine = force;
END $$;

EXPLAIN (COSTS OFF) INSERT INTO target SELECT * FROM source WHERE k < 5;
EXPLAIN (COSTS OFF) INSERT INTO target SELECT id, k, t || '!', n FROM heap_source;
EXPLAIN (COSTS OFF) CREATE TABLE made USING flake AS SELECT id FROM source ORDER BY k;

CREATE FUNCTION costly(i int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$ BEGIN RETURN i % 13; END $$;
CREATE FUNCTION unsafe(i int) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN i % 13; END $$;

CREATE TABLE cases (name text, query text);
INSERT INTO cases VALUES
	('copy', 'SELECT * FROM source'),
	('most rows', 'SELECT * FROM source WHERE k > 2'),
	('few rows', 'SELECT * FROM source WHERE k = 2'),
	('join', 'SELECT id, v, t, n FROM source JOIN keys USING (k) WHERE id < 4000'),
	('one row', 'SELECT id, g, t, n FROM source, generate_series(1, 3000) AS g WHERE id = 77'),
	('append', 'SELECT * FROM source WHERE id < 3000 UNION ALL SELECT * FROM source WHERE id > 9000'),
	('set-returning', 'SELECT id, generate_series(1, 2), t, n FROM source WHERE k = 1'),
	('sorted', 'SELECT -id, k, t, n FROM source WHERE k < 3 ORDER BY id DESC'),
	('heap', 'SELECT id, k + 1, upper(t), n FROM heap_source WHERE id < 5500'),
	('function', 'SELECT g, 1, NULL, g / 3.0 FROM generate_series(1, 4321) AS g'),
	('unsafe', 'SELECT id, unsafe(id), t, n FROM source WHERE id < 2500');
SELECT name, (load).* FROM (SELECT name, load(query) FROM cases OFFSET 0) AS l;

-- These call a user's function, so each needs a transaction that has not written yet.
SELECT * FROM load('SELECT id, costly(id), md5(t), n FROM source WHERE id BETWEEN 3001 AND 5500');
SELECT * FROM load('SELECT id, costly(id), t, n FROM heap_source WHERE id < 2500');

-- Rows without an order.
SELECT loaded, as_on_heap, mostly_full FROM load('SELECT id / 3, count(*), min(t), sum(n) FROM source GROUP BY 1');
SELECT loaded, as_on_heap FROM load('SELECT id, v, t, n FROM source FULL JOIN keys ON id = v * 1000');

-- A partitioned join that spills, and leftovers that do.
SET flake.query_memory = '64kB';
SELECT * FROM load('SELECT a.id, b.k, b.t, a.n FROM source a LEFT JOIN source b ON b.id = 12001 - a.id');
RESET flake.query_memory;

-- A plain copy ships no row and keeps the partitions, so pruning is as good as in the source.
SET flake.skew_handling = auto;
TRUNCATE target;
SELECT * FROM run('INSERT INTO target SELECT * FROM source');
SELECT count(*), min(rows), max(rows) FROM flake.partitions_of('target');
EXPLAIN (COSTS OFF) SELECT id FROM target WHERE id BETWEEN 4001 AND 5000;

-- An edge's slices are written as they come if a join makes them large, and still in order.
CREATE TABLE matches USING flake AS SELECT 7 AS k, g AS v FROM generate_series(1, 300) AS g;
TRUNCATE target;
SET flake.skew_handling = force;
SELECT loaded, reordered < loaded / 2 AS mostly_as_they_came
FROM run('INSERT INTO target SELECT id, v FROM source JOIN matches USING (k) WHERE id < 1400');
SELECT count(DISTINCT (id, k)), array_agg(id ORDER BY ctid) = array_agg(id ORDER BY id) AS in_order FROM target;
SET flake.skew_handling = auto;

-- When workers start: never for a small insert, and for a large one whatever the estimate.
CREATE FUNCTION numbers(n int) RETURNS SETOF int LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 5
AS $$ BEGIN RETURN QUERY SELECT generate_series(1, n); END $$;
SET parallel_setup_cost = 10;
SELECT * FROM run('INSERT INTO target SELECT * FROM numbers(900)');
SELECT * FROM run('INSERT INTO target SELECT * FROM heap_source WHERE id + 0 < 10 OR k > 20');
SELECT * FROM load('SELECT g, 1, NULL, NULL FROM numbers(5500) AS g');
SELECT * FROM load('SELECT id, g, t, n FROM source, numbers(4000) AS g WHERE id = 77');
SET flake.skew_handling = off;
SELECT * FROM run('INSERT INTO target SELECT * FROM heap_source');
SET flake.skew_handling = force;
SET parallel_setup_cost = 0;

-- The table's options limit the workers only if they say so.
ALTER TABLE target SET (autovacuum_enabled = off);
SELECT * FROM run('INSERT INTO target SELECT * FROM heap_source');
SELECT loaded, as_on_heap FROM load('SELECT id, v, t, n FROM source LEFT JOIN keys ON v > id WHERE id < 4000');
ALTER TABLE target SET (parallel_workers = 0);
SELECT * FROM run('INSERT INTO target SELECT * FROM heap_source');
ALTER TABLE target RESET (parallel_workers);

-- No worker is to be had, or the leader leaves the scan to them.
SET max_parallel_workers = 0;
SELECT name, (load).* FROM (SELECT name, load(query) FROM cases WHERE name IN ('few rows', 'function') OFFSET 0) AS l;
RESET max_parallel_workers;
SET parallel_leader_participation = off;
SELECT * FROM load('SELECT * FROM source WHERE k > 6');
RESET parallel_leader_participation;

-- New tables, with their command tags.
\set QUIET off
CREATE TABLE made (a, b) USING flake AS SELECT id, t FROM source WHERE id <= 2500 ORDER BY -n;
SET default_table_access_method = flake;
SELECT id INTO selected FROM heap_source WHERE k = 0;
RESET default_table_access_method;
CREATE MATERIALIZED VIEW viewed USING flake AS SELECT id, k FROM source WHERE k < 2;
REFRESH MATERIALIZED VIEW viewed;
INSERT INTO made SELECT a + 2500, b FROM made;
\set QUIET on
SELECT count(*), count(DISTINCT a), (array_agg(a ORDER BY ctid))[1:2] FROM made;
SELECT count(*), sum(id) FROM selected;
SELECT count(*), sum(id) FROM viewed;
SELECT loaded FROM run('CREATE TABLE explained USING flake AS SELECT id FROM source WHERE k = 0');
SELECT loaded FROM run('CREATE TABLE on_heap AS SELECT id FROM source WHERE k = 0');
CREATE TABLE empty USING flake AS SELECT * FROM source WITH NO DATA;
CREATE TABLE no_columns USING flake AS SELECT FROM heap_source WHERE k < 2;
SELECT (SELECT count(*) FROM empty) AS empty, (SELECT count(*) FROM no_columns) AS no_columns;
SELECT * FROM flake.check_table('made');

SET client_min_messages = warning;
DROP SCHEMA load_insert CASCADE;
