-- Grouping gives heap's results: alone, with workers, and when it spills.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_icu_collation('caseless', 'und-u-ks-level2', is_deterministic => false);
CALL create_twins('id int, k int2, b int8, m numeric(12,2), n numeric, r float8, s text, c bpchar,
	ci text COLLATE caseless, iv interval, d date, ok bool');
SET flake.partition_rows = 7000;
CALL each($$
	INSERT INTO @ SELECT g, nullif(g % 5, 4), 9223372036854775807 - g, g / 7.0,
		CASE WHEN g = 20001 THEN 'NaN' WHEN g % 9000 = 0 THEN 1e40 ELSE round(g / 7.0, g % 5) END, g % 64 / 4.0,
		nullif('s' || g % 1000, 's7'), 'c' || g % 3 || repeat(' ', g % 2), (ARRAY['a', 'A', 'b'])[g % 3 + 1],
		(ARRAY['1 mon', '30 days', '1 day'])[g % 3 + 1]::interval, date '2020-01-01' + g / 100, g % 4 > 0
	FROM generate_series(1, 30000) g
$$);
CREATE AGGREGATE longest(text) (sfunc = text_larger, combinefunc = text_larger, stype = text, parallel = safe);
CREATE TABLE queries USING heap AS SELECT * FROM unnest(ARRAY[
	'SELECT count(*), count(k), sum(k), avg(k), sum(b), avg(b), sum(m), avg(m), sum(r), avg(r::float4) FROM @',
	'SELECT min(k), max(b), min(m), max(n), min(r), max(s), max(d), bool_and(ok), bool_or(ok) FROM @',
	'SELECT count(*), sum(m), min(s), avg(r), stddev(m) FROM @ WHERE id % 7 = 9',
	'SELECT k, sum(n), avg(n), sum(m) FILTER (WHERE ok), count(*) FILTER (WHERE false) FROM @ GROUP BY k',
	'SELECT s, k, ok, sum(n), max(d), stddev(m), bit_xor(id), longest(s), sum(iv) FROM @ GROUP BY 1, 2, 3',
	'SELECT id, sum(n), avg(m), min(s), var_pop(b) FROM @ GROUP BY id',
	'SELECT md5(id::text), count(*) FROM @ GROUP BY 1 HAVING sum(k) > 2',
	'SELECT id / 2, sum(m) FROM @ GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5',
	'SELECT min(id), count(*) FROM @ GROUP BY n',
	'SELECT min(id), count(*) FROM @ GROUP BY c, ci, iv, (r - 8) * 0',
	'SELECT FROM @ GROUP BY d',
	'SELECT id, upper(s), n FROM @ WHERE s ~ ''99'''
]) WITH ORDINALITY q(query, number);
CREATE VIEW results AS
	SELECT number, same(query) AS rows, plan -> 'Workers Launched' AS workers,
		CASE WHEN number IN (1, 4, 6, 7, 9) -- far from the limit, however the rows are shared out
		THEN jsonb_path_exists(plan, '$.Operators[*]."Bytes Spilled" ? (@ > 0)') END AS spilled
	FROM queries, node(query) plan;
TABLE results;
SET flake.query_memory = '1MB';
TABLE results;
SET parallel_setup_cost = 0;
SET max_parallel_workers_per_gather = 2;
TABLE results;
RESET flake.query_memory;
SET parallel_leader_participation = off;
TABLE results;
RESET parallel_leader_participation;

-- No worker is a normal case, and a worker's error is the query's.
SET max_parallel_workers = 0;
SELECT * FROM results WHERE number IN (1, 6, 12);
RESET max_parallel_workers;
SET parallel_leader_participation = off;
\set VERBOSITY terse
SELECT sum(1 / (id - 29000)) FROM f;
SELECT id, 1 / (id - 29000) FROM f GROUP BY id ORDER BY 2;
\set VERBOSITY default

-- Workers see this transaction's rows, get parameters, and serve statements that write.
BEGIN;
CALL each('INSERT INTO @ (id, k) SELECT -g, 9 FROM generate_series(1, 100) g');
SAVEPOINT undone;
CALL each('INSERT INTO @ (id, k) VALUES (0, 9)');
ROLLBACK TO undone;
SELECT same(query), node(query) -> 'Workers Launched' AS workers
FROM concat('SELECT k, count(*), sum(id) FROM @ WHERE id < (SELECT 25000) GROUP BY k') query;
CREATE TABLE totals (number serial, k int, total numeric) USING flake;
SELECT node('INSERT INTO totals (k, total) SELECT k, sum(m) FROM @ GROUP BY k') -> 'Workers Launched' AS workers;
SELECT k, total FROM totals ORDER BY k;
ROLLBACK;
RESET parallel_leader_participation;

-- Subqueries run before parallel mode, and guarded ones only if a row needs them.
CREATE SEQUENCE calls;
SELECT query, same(query), node(query) -> 'Workers Launched' AS workers FROM unnest(ARRAY[
	'SELECT sum(id + (SELECT nextval(''calls'') * 0)) FROM @',
	'SELECT id, (SELECT nextval(''calls'') * 0) FROM @ ORDER BY id LIMIT 1',
	'SELECT sum(CASE WHEN id < 0 THEN (SELECT id FROM h) ELSE 1 END) FROM @'
]) query;

-- The leader's own state may be NULL when others arrive, and an initial state must count once.
CREATE AGGREGATE lenient_sum(int) (sfunc = int4_sum, stype = int8, combinefunc = int8pl, parallel = safe);
CREATE AGGREGATE from_100(int8) (sfunc = int8pl, stype = int8, combinefunc = int8pl, initcond = 100);
SET flake.query_memory = '1MB';
SELECT same('SELECT id % 15000, lenient_sum(CASE WHEN id > 15000 THEN id END), min(s) FROM @ GROUP BY 1'),
	same('SELECT id % 15000, from_100(1), min(s) FROM @ GROUP BY 1');
RESET flake.query_memory;

-- An aggregate that cannot be combined gets the workers' rows.
SELECT same(query), node(query) -> 'Workers Launched' AS workers, row_by_row(query)
FROM concat('SELECT json_array_length(json_agg(id)) FROM @') query;

-- Sums past 128 bits, and floats that overflow where PostgreSQL's do.
SET max_parallel_workers_per_gather = 0;
CALL create_twins('n numeric, r float8');
SET flake.partition_rows = 500;
CALL each('INSERT INTO @ SELECT 9000000000000000000, 1e200 * (1 - g % 2 * 2) FROM generate_series(1, 500) g');
CALL each('INSERT INTO @ VALUES (0.000000000000000001, 1.7e308), (1, 1.7e308)');
SELECT sum(n), avg(n), same('SELECT sum(n), avg(n) FROM @') FROM f;
SELECT query, same_trace(query) FROM unnest(ARRAY[
	'SELECT sum(r) FROM @ WHERE n > 1', 'SELECT avg(r) FROM @ WHERE n > 1', 'SELECT sum(r) FROM @',
	'SELECT sum(-(r * 0)), avg(-(r * 0)) FROM @ WHERE n = 1'
]) query;

-- Averages and variances have heap's digits at every magnitude and scale.
CALL create_twins('k int, i int8, n numeric, r float8');
SELECT setseed(0.5);
INSERT INTO h SELECT k, (random() - 0.3) * 10 ^ (k % 19), round((random() - 0.3)::numeric * 10::numeric ^ (k % 23 - 6), k % 11 + g % 2),
	random() * 10 ^ (k % 30 - 15)
FROM generate_series(1, 700) k, generate_series(0, k % 5) g ORDER BY k % 19, k % 23;
INSERT INTO h VALUES (1, NULL, 'NaN', 'NaN'), (2, NULL, 'Infinity', 'Infinity'), (0, NULL, NULL, NULL), (-1, 7, 7, '-Infinity');
INSERT INTO f TABLE h;
SET flake.debug_batch_rows = 3;
SELECT name, same(format('SELECT k, %1$s(i), %1$s(n), %1$s(i %% 999),
	%1$s(CASE WHEN k <> 2 THEN n END::numeric(40, 12)), %1$s(CASE WHEN k %% 23 < 12 AND k <> 2 THEN n END::numeric(12, 3)), %1$s(r), %1$s(r::float4) FROM @ GROUP BY k',
	name)) AS grouped, same(format('SELECT %1$s(i), %1$s(n), %1$s(r) FROM @ WHERE k > 2', name)) AS whole
FROM unnest(ARRAY['avg', 'var_pop', 'var_samp', 'stddev_pop', 'stddev_samp']) name;
SELECT same_trace('SELECT variance(r * 1e150) FROM @ WHERE k > 2');
SELECT same('SELECT variance(9e131071 + k), variance(4e-500 * k + 1e-16383) FROM @ WHERE k = 3 OR k = 4');

DROP SCHEMA twins CASCADE;
