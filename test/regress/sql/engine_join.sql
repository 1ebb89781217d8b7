-- Joins of every type, on every kind of key, against heap.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/joins.psql
\set ECHO all
SET flake.partition_rows = 300;
CALL each('INSERT INTO @ SELECT k.* FROM generate_series(1, 900) i, keyed(i, i * 7 % 400) k');
CALL each('INSERT INTO @2 SELECT k.* FROM generate_series(1, 300) i, keyed(i, i * i % 499) k');
ANALYZE h, h2;

CALL add_joins('unique', 'a.dense = b.id');
CALL add_joins('dense', 'a.dense = b.dense');
CALL add_joins('sparse', 'a.sparse = b.sparse');
CALL add_joins('wide', 'a.wide = b.wide');
CALL add_joins('packed', 'a.sparse = b.sparse AND a.few = b.few AND a.day = b.day');
CALL add_joins('mixed', 'a.t = b.t AND a.dense = b.dense');
CALL add_joins('numeric', 'a.d = b.d');
CALL add_joins('interval', 'a.span = b.span');
CALL add_joins('residual', 'a.dense = b.dense AND a.id % 3 <> b.id % 3');
CALL add_joins('unique residual', 'a.id = b.id AND a.few < b.few');
CALL add_joins('few', 'a.few = b.few AND a.dense > b.id * 2');
CALL add_joins('loop', 'b.id BETWEEN a.dense AND a.few * 3');
SELECT FROM unnest(ARRAY['a.r = b.r', 'a.r::float4 = b.r', 'a.few = b.dense::int8', 'a.c = b.c::char(9)',
	'a.t::varchar = b.t', 'a.t::name = b.t', 'a.list = b.list', 'a.j = b.j', 'a.p = b.p', 'a.u = b.u',
	'a.d = (b.dense / 4.0)::numeric(9, 2)', 'a.d = b.dense', 'a.mode = b.mode AND a.id = b.id % 50 + a.few',
	'a.mode = b.mode AND b.id < 4', 'a.mode = b.mode AND b.id < 30',
	'a.dense = b.d', 'b.id + 1 = a.id * 2', 'a.wide = b.wide AND a.sparse = b.sparse']) condition,
	add_case(condition, 'SELECT a.id, b.id FROM @ a LEFT JOIN @2 b ON ' || condition);

-- NOT IN, and the anti join that it stands for.
SELECT FROM (VALUES ('@', '@2'), ('@2', '@')) t (a, b), unnest(ARRAY[
	'a.dense NOT IN (SELECT dense FROM %s)',
	'a.dense NOT IN (SELECT dense FROM %s WHERE id %% 41 > 0)',
	'a.dense NOT IN (SELECT dense FROM %s WHERE t = ''none'')',
	'(a.dense, a.t) NOT IN (SELECT dense, t FROM %s)',
	'NOT EXISTS (SELECT FROM %s b WHERE (a.d = b.d) IS NOT FALSE AND a.few = b.few AND a.id > b.id)',
	'NOT EXISTS (SELECT FROM %s b WHERE (b.sparse = a.sparse) IS NOT FALSE AND b.id > a.id + 250)'
	]) WITH ORDINALITY c (condition, n),
	add_case(format('not in %s %s', n, a), format('SELECT id FROM %s a WHERE ' || condition, a, b));

-- Empty sides, computed keys above an outer join, conditions on its result, and several joins.
SELECT FROM unnest(ARRAY[
	'SELECT a.id, b.t FROM @ a JOIN @2 b ON a.id = b.id AND b.t = ''none''',
	'SELECT a.id, b.t FROM @ a LEFT JOIN @2 b ON a.id = b.id AND b.t = ''none''',
	'SELECT a.id, b.t FROM (SELECT * FROM @ WHERE t = ''none'') a FULL JOIN @2 b ON a.id = b.id',
	'SELECT a.id, b.id FROM @ a FULL JOIN @2 b ON false',
	'SELECT a.id, b.id, b.t FROM @ a, @2 b WHERE b.id < 4',
	'SELECT FROM @ a, @2 b WHERE a.id < 100',
	'SELECT a.id, coalesce(b.dense, 0) FROM @ a LEFT JOIN @2 b ON a.dense = coalesce(b.dense, 0)',
	'SELECT a.id, b.id FROM @ a LEFT JOIN @2 b ON a.dense = b.dense WHERE coalesce(b.few, 1) = 1',
	'SELECT a.id, b.id, b.t FROM @ a LEFT JOIN @2 b ON a.dense = b.dense WHERE b.dense IS NULL',
	'SELECT a.id, c.id FROM @2 a JOIN @ c ON c.dense = a.id WHERE a.id IN (SELECT dense FROM @)',
	'SELECT a.id, c.t FROM @ a JOIN @ b USING (id) JOIN @2 c ON c.dense = b.id WHERE c.few = 1',
	'SELECT a.id, b.id, 1 / coalesce(b.id, (a.id > 300)::int) FROM (@ a LEFT JOIN @2 b USING (id))
		JOIN @2 c ON c.dense = a.id AND c.few = 2',
	'SELECT a.id, g FROM @ a RIGHT JOIN generate_series(890, 910) g ON g = a.id',
	'SELECT a.id, b.id FROM @ a LEFT JOIN @2 b ON a.id = b.id AND a.few > (SELECT min(few) + 1 FROM @)'
	]) WITH ORDINALITY q (query, n), add_case('shape ' || n, query);

SELECT * FROM check_cases();
SELECT name, case_joins(name, 'Join Type') AS type, case_joins(name, 'Lookup') AS lookup FROM cases
WHERE name ~ '^(residual|sparse inner|wide inner|packed inner|loop.*semi|not in 4)';

-- Small batches, one hash for all keys, and the portable loops.
SET flake.debug_batch_rows = 7;
SELECT * FROM check_cases('^(unique|dense|residual|loop|not in|shape)');
RESET flake.debug_batch_rows;
SET flake.debug_colliding_hashes = on;
SET flake.enable_avx2 = off;
SELECT * FROM check_cases('^(sparse|wide|mixed|not in|a\.[rc])');
RESET flake.debug_colliding_hashes;
RESET flake.enable_avx2;

-- PostgreSQL's merge joins and nested loops become the same operator.
SET enable_hashjoin = off;
SET enable_nestloop = off;
SELECT * FROM check_cases('^(mixed|residual)');
RESET enable_nestloop;
SET enable_mergejoin = off;
SELECT * FROM check_cases('^(mixed|residual) (?!full)');
RESET enable_hashjoin;
RESET enable_mergejoin;

-- An equality that only sorts stays a merge join, since a nested loop would be quadratic.
SELECT condition, joins(query, 'Join Type') AS in_engine, digest(query, 'f') = digest(query, 'h') AS as_on_heap
FROM unnest(ARRAY['a.dense::money = b.dense::money', 'a.day = b.day::timestamp', 'a.p *= b.p']) condition,
	concat('SELECT a.id, b.id FROM @ a JOIN @2 b ON ', condition) query;
SELECT kind, joins(query, 'Join Type') AS in_engine, digest(query, 'f') = digest(query, 'h') AS as_on_heap
FROM unnest(ARRAY['EXISTS', 'NOT EXISTS']) kind,
	format('SELECT a.id FROM @ a WHERE %s (SELECT FROM @2 b WHERE a.p *= b.p AND a.id <> b.id)', kind) query;

CALL use_workers(2);
SELECT * FROM check_cases('^(residual|loop|not in [14]|shape)');

DROP SCHEMA twins CASCADE;
