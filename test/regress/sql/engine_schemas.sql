-- Whole queries over partitioned tables, views, heap tables and functions; shared CTEs; what runs on
-- workers; and changes, prepared statements, cursors and rescans above a fused node.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
SET flake.partition_rows = 3000;
CALL each('CREATE TABLE @ (id int, k int, m numeric(9,2), s text) PARTITION BY RANGE (id)');
CREATE TABLE f1 PARTITION OF f FOR VALUES FROM (0) TO (5000) USING flake WITH (autovacuum_enabled = off);
CREATE TABLE f2 (s text, gone int, m numeric(9,2), k int, id int) USING flake WITH (autovacuum_enabled = off);
ALTER TABLE f2 DROP gone;
ALTER TABLE f ATTACH PARTITION f2 FOR VALUES FROM (5000) TO (9900);
CREATE TABLE f3 PARTITION OF f DEFAULT USING heap;
CREATE TABLE h1 PARTITION OF h DEFAULT USING heap;
CALL each($$INSERT INTO @ SELECT g, nullif(g % 50, 0), g / 8.0, 's' || g % 13 FROM generate_series(1, 10000) g$$);
CREATE TABLE f_dim (k int, name text) USING flake;
CREATE TABLE h_dim (k int, name text) USING heap;
CALL each($$INSERT INTO @_dim SELECT g, 'n' || g % 4 FROM generate_series(1, 40) g$$);
CREATE TEMP TABLE f_temp USING flake AS TABLE h_dim;
CREATE TEMP TABLE h_temp USING heap AS TABLE h_dim;
CREATE TABLE plain USING heap AS SELECT k, repeat(name, 3000 * (k / 40)) || name AS name FROM h_dim;
ANALYZE h, h_dim, plain;
CALL each('CREATE VIEW @_view AS SELECT id, m * 2 AS twice, name FROM @ LEFT JOIN @_dim USING (k)');
CALL each('CREATE VIEW @_guarded WITH (security_barrier) AS SELECT * FROM @ WHERE k <> 7');
CREATE FUNCTION unsafe(int) RETURNS int STABLE PARALLEL UNSAFE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';

-- Compares with heap alone, with workers, and with small batches that spill.
CREATE FUNCTION same_everywhere(query text) RETURNS int LANGUAGE plpgsql
SET flake.engine = require SET max_parallel_workers_per_gather = 0 SET parallel_setup_cost = 0
SET flake.debug_batch_rows = 2048 SET flake.query_memory = '1GB' AS $$
BEGIN
	PERFORM same(query);
	SET LOCAL max_parallel_workers_per_gather = 2;
	PERFORM same(query);
	SET LOCAL flake.debug_batch_rows = 61;
	SET LOCAL flake.query_memory = '64kB';
	RETURN same(query);
END $$;

SELECT same_everywhere(query), query FROM unnest(ARRAY[
	'SELECT name, count(*), sum(twice) FROM @_view GROUP BY name',
	'SELECT tableoid::regclass::text ~ ''\d'', count(t), max(t::text) FROM @ t GROUP BY 1',
	'SELECT sum(100 / (k - 7)) FROM @_guarded JOIN @_dim USING (k) WHERE 100 / (k - 7) > 3',
	'SELECT length(name), count(*) FROM @ JOIN plain USING (k) GROUP BY 1',
	'SELECT name, sum(m) FROM @ RIGHT JOIN @_temp USING (k) GROUP BY 1',
	'SELECT g, count(id) FROM generate_series(45, 52) g LEFT JOIN @ ON k = g GROUP BY g',
	'SELECT v, max(id) FROM @ JOIN (VALUES (''s1'', 1), (''s2'', 2)) l (s, v) USING (s) GROUP BY v',
	'SELECT count(*) FROM @ JOIN (SELECT k FROM @_dim ORDER BY k DESC LIMIT 3) d USING (k)',
	'SELECT e, count(*) FROM (SELECT unnest(ARRAY[k, id % 3]) e FROM @) u GROUP BY e',
	'SELECT k, count(*) FROM (SELECT k FROM @ UNION ALL SELECT k FROM plain UNION ALL SELECT 1) u GROUP BY k',
	'SELECT name, count(*) FROM @ JOIN @_dim d ON unsafe(d.k) = id % 100 GROUP BY 1',
	'SELECT unsafe(k), unsafe(count(*)::int) FROM @ GROUP BY k HAVING unsafe(max(id)) > 9990',
	'SELECT id, unsafe(rank() OVER (PARTITION BY k ORDER BY id)::int), sum(m) OVER (PARTITION BY k) FROM @',
	'SELECT count(*) FROM @ JOIN @_dim USING (k) WHERE (SELECT false) AND id = (SELECT generate_series(1, 2))',
	'SELECT count(*) FROM @ JOIN @_dim USING (k) WHERE (SELECT true) AND id > (SELECT avg(id) FROM @)',
	'WITH c AS (SELECT k, sum(m) AS total FROM @ GROUP BY k) SELECT a.k, b.total FROM c a JOIN c b ON a.k = b.k + 1',
	'WITH c AS (SELECT id, s FROM @), d AS (SELECT a.s FROM c a JOIN c b USING (id)) SELECT s, count(*) FROM (TABLE d UNION ALL TABLE d) u GROUP BY s',
	'WITH c AS (SELECT k, count(*) AS n FROM @ GROUP BY k) SELECT count(*) FROM c WHERE n = (SELECT max(n) FROM c)',
	'WITH c AS (SELECT k, id FROM @) SELECT count(*) FROM c a JOIN c b ON a.id = b.id AND unsafe(b.k) = 3',
	'WITH c AS (SELECT k, id FROM @) SELECT count(*) FROM c a JOIN c b ON a.id = b.id AND unsafe(a.k) >= b.k',
	'WITH c AS MATERIALIZED (SELECT id FROM @ WHERE k = 1 ORDER BY id DESC) SELECT array_agg(id) FROM c',
	'WITH c AS MATERIALIZED (SELECT k, s FROM @) SELECT c, count(*) FROM c GROUP BY 1',
	'SELECT n, (SELECT count(*) FROM @ JOIN @_dim d USING (k) JOIN plain p ON p.k = d.k + n WHERE id < n * 100 LIMIT 1) FROM generate_series(1, 3) n',
	'SELECT array(SELECT x FROM ((SELECT id FROM @ WHERE k = 1 ORDER BY m DESC) UNION ALL (SELECT k FROM @_dim ORDER BY -k)) u (x))'
]) query;

-- A shared CTE scans its table once, and computes a volatile value once.
CREATE SEQUENCE calls;
SELECT jsonb_path_query_array(plan, 'strict $.** ? (@.Operator like_regex "^CTE").Operator') AS operators,
	plan -> 'Partitions Scanned' AS scanned
FROM node('WITH c AS (SELECT k, count(*) AS n FROM f1 GROUP BY k) SELECT * FROM c a JOIN c b USING (n)') plan;
WITH c AS (SELECT k, nextval('calls') AS n FROM f_dim)
SELECT count(*), max(a.n) FROM c a JOIN c b USING (k, n);

-- Workers run what is safe, below and beside what is not.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SELECT node(query) -> 'Workers Launched' AS workers, query FROM unnest(ARRAY[
	'SELECT unsafe(k), count(*) FROM f1 GROUP BY k', 'SELECT count(*) FROM f1 JOIN f_temp USING (k)',
	'SELECT count(*) FROM f1 JOIN plain p ON f1.k = unsafe(p.k) WHERE unsafe(p.k) > 1',
	'SELECT count(*) FROM f1 WHERE unsafe(k) = 1', 'SELECT count(*) FROM f_temp']) query;

-- A long list of partitions reaches the workers through a file.
CALL each('CREATE TABLE @_pieces (id int)');
ALTER TABLE f_pieces SET ACCESS METHOD flake, SET (autovacuum_enabled = off);
SET flake.partition_rows = 100;
CALL each('INSERT INTO @_pieces SELECT generate_series(1, 6000)');
CALL each('DELETE FROM @_pieces WHERE id % 7 = 0');
SET flake.partition_rows = 3000;
SELECT same_everywhere('SELECT id % 3, sum(id) FROM @_pieces GROUP BY 1');
SET flake.query_memory = '64kB';
SET temp_file_limit = 1;
\set VERBOSITY sqlstate
SELECT sum(id) FROM f_pieces;
\set VERBOSITY default
RESET temp_file_limit;
RESET flake.query_memory;

-- Changes find their rows in the engine.
SET flake.engine = require;
CALL each('CREATE TABLE @_sums USING heap AS SELECT name, k, sum(m) FROM @ JOIN @_dim USING (k) GROUP BY 1, 2');
CALL each('INSERT INTO @_dim SELECT max(id), s FROM @ JOIN @_dim USING (k) GROUP BY s');
SELECT outcome('UPDATE @_dim d SET name = s FROM @ t WHERE t.id = d.k'),
	outcome('DELETE FROM @_dim d USING plain p WHERE p.k = d.k AND p.k % 9 = 0'),
	outcome('MERGE INTO @_dim d USING (SELECT k, min(s) AS s FROM @ GROUP BY k) t ON t.k = d.k
		WHEN MATCHED AND t.k < 5 THEN DELETE WHEN MATCHED THEN UPDATE SET name = name || s
		WHEN NOT MATCHED THEN INSERT VALUES (t.k, s)'),
	same('TABLE @_sums'), same('TABLE @_dim');

-- A dropped column of the target takes no value from the join.
CALL each('ALTER TABLE @_sums DROP name');
SELECT outcome('INSERT INTO @_sums SELECT id, m FROM @ t WHERE NOT EXISTS (SELECT FROM @_dim WHERE k = t.id)'),
	same('TABLE @_sums');

-- A heap row that is changed may be checked again, which only PostgreSQL's join can do.
UPDATE plain p SET name = s FROM f1 WHERE f1.id = p.k;
SET flake.engine = force;
SELECT outcome('UPDATE @_dim d SET (k, name) = (SELECT d.k + 1, t.s) FROM @ t WHERE t.id = d.k'), same('TABLE @_dim');

-- A cached plan meets other parameters and more rows.
SET plan_cache_mode = force_generic_plan;
PREPARE top (int, int) AS
	SELECT k, count(*) FROM f JOIN f_temp USING (k) WHERE id < $1 GROUP BY k ORDER BY 2 DESC, k LIMIT $2;
EXECUTE top(103, 4);
EXECUTE top(-1, 4);
INSERT INTO f SELECT 1, 9 FROM generate_series(1, 12000);
EXECUTE top(20000, 2);
RESET plan_cache_mode;

-- A cursor goes back over the same rows, and outlives its transaction.
BEGIN;
DECLARE c SCROLL CURSOR WITH HOLD FOR
	SELECT name, count(*) FROM f JOIN f_temp USING (k) GROUP BY name ORDER BY name;
FETCH 3 FROM c;
FETCH BACKWARD 2 FROM c;
COMMIT;
FETCH LAST FROM c;
CLOSE c;

-- A partitioned table loads the library only while the first statement is being planned.
\c
SET max_parallel_workers_per_gather = 0;
EXPLAIN (COSTS OFF) SELECT count(*) FROM twins.f WHERE id < 9000;

SET client_min_messages = warning;
DROP SCHEMA twins CASCADE;
