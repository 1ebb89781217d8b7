-- Adaptive edges: where they are, that rows move, and that answers stay heap's.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
SET flake.skew_handling = auto;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET flake.partition_rows = 4096;
CALL create_twins('id int, k int, s text, m numeric');
CALL each($$INSERT INTO @ SELECT g, CASE WHEN g BETWEEN 5000 AND 5099 THEN 0 WHEN g % 97 > 0 THEN g END,
	CASE WHEN g % 11 > 0 THEN 'row ' || g % 500 END, g / 8.0 FROM generate_series(1, 12000) g$$);
CALL each('CREATE TABLE @_hot (k int, v int)');
CALL each('CREATE TABLE @_few (id int)');
ALTER TABLE f SET (autovacuum_enabled = off);
ALTER TABLE f_hot SET ACCESS METHOD flake;
ALTER TABLE f_few SET ACCESS METHOD flake;
CALL each('INSERT INTO @_hot SELECT greatest(g - 1000, 0) * 50, g FROM generate_series(1, 1300) g');
CALL each('INSERT INTO @_few SELECT generate_series(1, 1000)');

CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
	AS 'BEGIN RETURN n * 2; END';
CREATE FUNCTION twice_volatile(n int) RETURNS int LANGUAGE plpgsql PARALLEL SAFE
	AS 'BEGIN RETURN n * 2; END';
CREATE FUNCTION twice_unsafe(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE
	AS 'BEGIN RETURN n * 2; END';
CREATE AGGREGATE total (int) (sfunc = int4pl, combinefunc = int4pl, stype = int, parallel = safe);

-- Slow in the leader only, so that a test ends as soon as workers take over. Tells who ran it.
SELECT format($f$CREATE FUNCTION in_worker(n int) RETURNS bool LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
	PERFORM pg_sleep(0.005) WHERE pg_backend_pid() = %s;
	RETURN pg_backend_pid() <> %1$s;
END $$ $f$, pg_backend_pid()) AS command \gset
:command;

-- The operators after which rows may move.
CREATE FUNCTION edges(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || replace(query, '@', 'f') INTO plan;
	RETURN array(SELECT list -> place::int ->> 'Operator'
		FROM jsonb_path_query(plan, 'strict $.**.Operators') list,
			jsonb_array_elements(list) WITH ORDINALITY o (operator, place)
		WHERE operator ->> 'Operator' = 'Adaptive Edge');
END $$;

CREATE FUNCTION moved(query text) RETURNS bool LANGUAGE sql AS $$
	SELECT jsonb_path_exists(node(query), 'strict $.**."Rows Redistributed" ? (@ > 0)', silent => true)
$$;

-- Costly calls move above the edge, and what a scan can prune by stays below.
EXPLAIN (COSTS OFF) SELECT twice(k) FROM f WHERE twice(id) > 6 AND id < 9000 AND s LIKE '%7';

-- An edge is marked where skew can arise.
SELECT query, edges(query) FROM unnest(ARRAY[
	'SELECT sum(twice(id)) FROM @',
	'SELECT twice_volatile(id) FROM @ WHERE k > 7',
	'SELECT quote_ident(s) FROM @',
	'SELECT total(id) FROM @',
	'SELECT sum(v) FROM @ JOIN @_hot USING (k)',
	'SELECT sum(twice(v)) FROM @ LEFT JOIN @_hot USING (k)',
	'SELECT count(*) FROM @ a WHERE EXISTS (SELECT FROM @_hot b WHERE a.k = b.k AND twice(id + v) > 9)',
	'SELECT twice(count(*)::int) FROM @ GROUP BY s',
	'SELECT id FROM @ ORDER BY twice(k) LIMIT 3'
]) query;

-- None is where kernels do the work, a row has one match, or rows must stay in place or in order.
SELECT query, edges(query) FROM unnest(ARRAY[
	'SELECT sum(id * 2), max(s) FROM @ WHERE s LIKE ''%7''',
	'SELECT sum(id + twice(4)) FROM @',
	'SELECT count(*) FROM @ WHERE k IN (SELECT k FROM @_hot)',
	'SELECT sum(twice_unsafe(id)) FROM @',
	'SELECT twice_volatile(id) FROM @ ORDER BY k',
	'SELECT total(id ORDER BY k) FROM @ GROUP BY s',
	'SELECT array_agg(twice(id)) FROM (SELECT id FROM @ ORDER BY k) q'
]) query;
SET flake.skew_handling = off;
SELECT edges('SELECT sum(twice(v)) FROM @ LEFT JOIN @_hot USING (k)');

-- Under force every edge gives rows away, and the answers are heap's.
SET flake.skew_handling = force;
CREATE TABLE queries AS SELECT unnest(ARRAY[
	'SELECT id, twice(k), s, m FROM @ WHERE twice(id) % 3 = 0',
	'SELECT twice(id), a, ctid = ctid FROM @ a WHERE id < 50',
	'SELECT s, sum(twice_volatile(id)), total(k) FROM @ GROUP BY s',
	'SELECT count(*) FROM @_few WHERE pg_sleep(0) IS NOT NULL',
	'SELECT count(*), sum(v * m), max(s) FROM @ JOIN @_hot USING (k)',
	'SELECT count(*), count(v), sum(twice(id % 9 + v)) FROM @ LEFT JOIN @_hot USING (k) WHERE id % 9 = 0',
	'SELECT count(*), count(v), count(id) FROM @ FULL JOIN @_hot USING (k)',
	'SELECT count(*), sum(b.v - c.v) FROM @ JOIN @_hot b USING (k) JOIN @_hot c ON c.v % 500 = b.v WHERE id % 2 = 0',
	'SELECT count(*) FROM @_few a JOIN @_hot b ON a.id < b.v WHERE a.id % 9 = 0',
	'SELECT id FROM @ a WHERE NOT EXISTS (SELECT FROM @_hot b WHERE a.k = b.k AND twice(id + v) > 9) AND id % 9 = 0',
	'SELECT twice(id) FROM (SELECT id FROM @_few LIMIT 500) q',
	'SELECT twice(id) FROM @_few UNION ALL SELECT twice(v) FROM @_hot',
	'SELECT id FROM @ ORDER BY twice(k), id LIMIT 3',
	'SELECT sum(n) FROM (SELECT twice(rank() OVER (PARTITION BY s ORDER BY id)::int) FROM @) q (n)',
	'WITH c AS MATERIALIZED (SELECT twice(id) AS n FROM @) SELECT count(*) FROM c a JOIN c b ON a.n = b.n / 3',
	'SELECT sum(twice(n + v)) FROM generate_series(0, 3000) n JOIN @_hot ON k = n'
]) AS query;
SELECT same(query), moved(query) FROM queries;
SET flake.debug_batch_rows = 97;
SET flake.query_memory = '64kB';
SELECT count(same(query)) FROM queries WHERE query ~ 'JOIN|EXISTS';
RESET flake.debug_batch_rows;
RESET flake.query_memory;
SET flake.skew_handling = auto;
SET flake.skew_model = row_percentage;
SET parallel_leader_participation = off;
SELECT count(same(query)) FROM queries;
RESET flake.skew_model;
RESET parallel_leader_participation;

-- A row that is larger than the pool stays where it is.
SET flake.skew_handling = force;
SELECT same($$SELECT twice(length(long)) FROM
	(SELECT repeat('x', 1 + id % 2 * 2200000) AS long FROM @_few WHERE id <= 6 OFFSET 0) q$$);

-- An error comes as on heap, and none for a row that is not asked for.
SELECT outcome('SELECT sum(twice(id / (id - 777))) FROM @_few'),
	same_trace('SELECT twice(id / (id - 777)) FROM @_few'),
	same('SELECT twice(id / (id - 777)) FROM @_few LIMIT 5');

-- With default settings, a small table gets workers once its rows turn out slow. Their order stays,
-- also over several rounds.
RESET flake.engine;
SET parallel_setup_cost = 1000;
SET flake.skew_handling = auto;
SELECT node('SELECT in_worker(id) FROM @_few') -> 'Workers Launched' AS launched,
	node('SELECT id * 2 FROM @_few') IS NULL AS cheap_is_postgres;
SELECT node('SELECT CASE WHEN id % 5 = 0 THEN in_worker(id) END FROM @_few') -> 'Workers Launched' AS for_some_rows;
SELECT query, node(query) IS NOT NULL AS in_engine FROM unnest(ARRAY[
	'SELECT id FROM @_few GROUP BY id HAVING twice(count(*)::int) > 0',
	'SELECT twice(rank() OVER (ORDER BY id)::int) FROM @_few',
	'SELECT twice(id) FROM @_few UNION ALL SELECT v FROM @_hot',
	'DELETE FROM @_few WHERE twice(id) < 0',
	'SELECT to_hex(id) FROM @_few ORDER BY 1 LIMIT 5',
	'SELECT to_hex(id) FROM @_few LIMIT 5'
]) query;
CREATE VIEW helped AS SELECT id, in_worker(id) FROM f_few WHERE id % 3 > 0 OFFSET 0;
SELECT bool_or(in_worker), array_agg(id) = array(SELECT id FROM h_few WHERE id % 3 > 0) AS in_order FROM helped;
SET flake.skew_handling = force;
SET flake.query_memory = '64kB';
SET parallel_setup_cost = 1e6;
SELECT array(SELECT (id, s)::text FROM f WHERE twice(id) % 3 = 0) =
	array(SELECT (id, s)::text FROM h WHERE twice(id) % 3 = 0) AS in_order;
RESET flake.query_memory;

-- So they also serve after an ORDER BY, unless the order of the calls could show.
SELECT query, moved(query), same(format('SELECT array_agg(n) FROM (%s OFFSET 0) q (n)', query))
FROM unnest(ARRAY[
	'SELECT twice(id) FROM (SELECT id FROM @ ORDER BY m DESC LIMIT 200) q',
	'SELECT twice(rank() OVER (ORDER BY id DESC)::int) FROM @_few',
	'SELECT twice_volatile(id) FROM (SELECT id FROM @ ORDER BY m DESC LIMIT 200) q',
	'WITH c AS MATERIALIZED (SELECT id FROM @_few) SELECT twice(id) FROM c'
]) query;

-- EXECUTE is not a cursor. One of the two rows goes to a worker.
PREPARE helped AS SELECT 'in a worker' AS ran FROM f_few WHERE id <= 2 AND in_worker(id);
EXECUTE helped;

-- The order stays when the node is run again.
SELECT bool_and((SELECT array_agg(n) FROM (SELECT twice(id) FROM f_few WHERE id <= size OFFSET 0) q (n)) =
	array(SELECT generate_series(2, size * 2, 2))) AS in_order
FROM unnest('{9, 16, 13, 24}'::int[]) size;

-- No worker to be had.
SET max_parallel_workers = 0;
SELECT same('SELECT twice(id) FROM @'), moved('SELECT twice(id) FROM @');
RESET max_parallel_workers;

-- A function that may see what its statement writes stays in the leader.
CREATE TABLE copied (id int) USING flake;
CREATE FUNCTION copied_so_far(n int) RETURNS int LANGUAGE plpgsql PARALLEL SAFE
	AS 'BEGIN RETURN (SELECT count(*) FROM copied); END';
INSERT INTO copied SELECT copied_so_far(id) FROM f_few WHERE id <= 20;
SELECT array_agg(id ORDER BY id) FROM copied;

-- Workers would not see this transaction's rows.
BEGIN;
DELETE FROM copied WHERE id > 4;
SELECT DISTINCT copied_so_far(id) FROM f_few WHERE id <= 20;
ROLLBACK;

-- In a team, idle workers take over rows that only the leader has, under both models.
SET flake.skew_handling = auto;
SET parallel_setup_cost = 0;
CREATE FUNCTION eventually(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	result bool;
BEGIN
	FOR attempt IN 1..200 LOOP
		EXECUTE query INTO result;
		EXIT WHEN result;
	END LOOP;
	RETURN result;
END $$;
CREATE VIEW slow_source AS
	SELECT bool_or(in_worker(n)) FROM (SELECT generate_series(1, 40) UNION ALL SELECT id FROM f WHERE k < 0) q (n);
SELECT eventually('TABLE slow_source');
SET flake.skew_model = row_percentage;
SELECT eventually('TABLE slow_source');
RESET flake.skew_model;

-- An edge goes back to LOCAL when its skew goes, and balances again when it returns.
CREATE TABLE bursts AS SELECT CASE WHEN g / 8192 % 2 = 0 AND g % 8192 < 1000 THEN 0 END AS k
	FROM generate_series(1, 80000) g;
ANALYZE bursts;
CREATE FUNCTION goes_back_and_forth() RETURNS bool LANGUAGE sql AS $$
	SELECT transitions @> '[{"From": "LOAD_BALANCING", "To": "LOCAL"}, {"From": "LOCAL", "To": "LOAD_BALANCING"}]'
	FROM jsonb_path_query_first(node('SELECT sum(v) FROM bursts LEFT JOIN @_hot USING (k)'),
		'strict $.**.Transitions', silent => true) transitions
$$;
SET flake.engine = force;
SELECT eventually('SELECT goes_back_and_forth()');

-- A join that explodes against its estimate starts again with workers, and counts its work once.
SET parallel_setup_cost = 10;
SELECT same(query), plan -> 'Workers Planned' AS planned, plan -> 'Workers Launched' AS launched,
	plan -> 'Partitions Total' AS partitions
FROM (VALUES ('SELECT count(*), sum(v) FROM @ JOIN @_hot USING (k)')) v (query), node(query) plan;

-- EXPLAIN ANALYZE has each process's times, and the transitions.
SET parallel_setup_cost = 0;
SET flake.skew_handling = force;
SELECT jsonb_path_query_array(plan, '$.Processes[*] ? (@."Busy Time" > 0 && @."Idle Time" >= 0).Process') AS processes,
	jsonb_path_query_first(plan, 'strict $.**.Transitions', silent => true) AS transitions
FROM node('SELECT sum(twice(id)) FROM @') plan;
DROP SCHEMA twins CASCADE;
