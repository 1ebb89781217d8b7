-- Joins that do not fit in memory, and how workers share a build side.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/joins.psql
\set ECHO all
SET flake.partition_rows = 500;
CALL each('INSERT INTO @ (id, dense, wide, few, d, t) SELECT id, dense, wide, few, d, t
	FROM generate_series(1, 6000) i, keyed(i, i * 7 % 4507)');
CALL each('INSERT INTO @2 (id, dense, wide, few, d, t) SELECT id, dense, wide, few, d, t
	FROM generate_series(1, 4500) i, keyed(i, i * 11 % 6007)');

-- One key has most of the rows on the smaller side, and few on the other.
CALL each('UPDATE @ SET sparse = CASE WHEN id % 1000 = 0 THEN 0 WHEN id % 9 > 0 THEN id END');
CALL each('UPDATE @2 SET sparse = CASE WHEN id % 5 > 0 THEN 0 WHEN id % 7 > 0 THEN id END');
ANALYZE h, h2;

CALL add_joins('dense', 'a.dense = b.dense');
CALL add_joins('text', 'a.t = b.t AND a.id % 3 <> b.id % 3');
CALL add_joins('skewed', 'a.sparse = b.sparse AND (a.id + b.id) % 7 > 0');
SELECT FROM (VALUES ('@', '@2'), ('@2', '@')) t (a, b), unnest(ARRAY[
	'a.wide NOT IN (SELECT wide FROM %s)',
	'a.dense NOT IN (SELECT dense FROM %s WHERE dense > 0)',
	'(a.wide, nullif(a.id %% 1000, 0)) NOT IN (SELECT nullif(wide, 77000231000077), nullif(id, 5) FROM %s)'
	]) WITH ORDINALITY c (condition, n),
	add_case(format('not in %s %s', n, a), format('SELECT id FROM %s a WHERE ' || condition, a, b));

SET flake.query_memory = '64kB';
SELECT * FROM check_cases();
SELECT name, (case_joins(name, 'Spilled Partitions') ->> 0)::int > 0 AS spilled,
	(case_joins(name, 'Extra Passes') ->> 0)::int > 0 AS in_blocks
FROM cases WHERE name IN ('text inner', 'skewed full', 'not in 3 @');

-- Some partitions stay in memory.
SET flake.query_memory = '400kB';
SELECT * FROM check_cases('^(text|not in 3)');
SELECT (case_joins('text full', 'Spilled Partitions') ->> 0)::int BETWEEN 1 AND 3 AS hybrid;

SET flake.query_memory = '64kB';
SET flake.debug_colliding_hashes = on;
SELECT * FROM check_cases('^dense');
RESET flake.debug_colliding_hashes;

SET temp_file_limit = '16kB';
\set VERBOSITY sqlstate
SELECT * FROM check_cases('text full');
\set VERBOSITY default
RESET temp_file_limit;

-- Workers partition a build side that they cannot hold, and broadcast one that they can.
CALL use_workers(2);
SELECT * FROM check_cases('^(text|skewed (full|anti)|not in [23])');
SELECT case_joins('text full', 'Distribution');
RESET flake.query_memory;
SELECT * FROM check_cases('^(text|not in 3)');
SELECT case_joins('text full', 'Distribution');

-- Among more of them, moving the probe rows costs less than copying the build rows to all.
CALL use_workers(5);
SELECT add_case('even', 'SELECT a.id, b.id FROM @ a FULL JOIN @ b ON a.dense = b.id');
SELECT * FROM check_cases('even'), case_joins('even', 'Distribution');

-- The rows of a hot key are copied to all. A join that marks rows is broadcast instead.
CALL each('UPDATE @ SET few = CASE WHEN id % 2000 = 0 THEN 0 ELSE id END');
CALL add_joins('hot', 'a.few = b.sparse AND a.id <> b.id');
CALL add_joins('hot text', 'a.few::text = b.sparse::text');
PREPARE ways AS SELECT name, case_joins(name, 'Distribution') AS distribution,
	case_joins(name, 'Hot Rows Replicated') AS replicated
FROM cases WHERE name IN ('hot inner', 'hot full', 'hot text inner') ORDER BY name;
SET flake.skew_handling = off;
EXECUTE ways;
SET flake.skew_handling = force;
EXECUTE ways;
SELECT * FROM check_cases('^hot (inner|left|full|text inner)');
RESET flake.skew_handling;

-- Nested loops have nothing to partition by.
CALL use_workers(0);
CALL each('DELETE FROM @ WHERE id > 400');
CALL each('DELETE FROM @2 WHERE id > 300');
CALL each('UPDATE @ SET t = t || repeat(md5(id::text), 10)');
CALL each('UPDATE @2 SET t = t || repeat(md5(id::text), 10)');
CALL add_joins('loop', 'a.t < b.t AND a.id + b.id < 200');
SELECT add_case('loop full', 'SELECT a.t, b.t FROM @ a FULL JOIN @2 b ON false');
SET flake.query_memory = '64kB';
SET flake.debug_batch_rows = 100;
SELECT * FROM check_cases('^loop');
SELECT (case_joins('loop left', 'Extra Passes') ->> 0)::int > 0 AS in_blocks;
CALL use_workers(2);
SELECT * FROM check_cases('^loop');

SELECT count(*) FROM pg_ls_tmpdir();
DROP SCHEMA twins CASCADE;
