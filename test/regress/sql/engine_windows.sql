-- Windows and DISTINCT ON give the rows, digits and errors that they give on heap.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
SET flake.engine = require;
SET flake.partition_rows = 100;
SET flake.inline_rows = 0;
CALL create_twins('id int, p int, o int, i bigint, n numeric, wild numeric, x float8, r float4,
	t text, c char(3), d date, ts timestamptz, span interval');
CALL each($$INSERT INTO @ SELECT id, nullif(id * id % 23 / 3, 5), nullif(id * 7 % 31, 9),
	CASE WHEN id % 50 = 0 THEN 9223372036854775807 - id WHEN id % 7 > 0 THEN id * 13 % 101 - 50 END,
	CASE WHEN id % 11 > 0 THEN round(id * 37 % 1000 / 7.0, id / 100 + (id % 17 = 0)::int) END,
	CASE id % 61 WHEN 0 THEN 'NaN' WHEN 20 THEN 'Infinity' WHEN 45 THEN '-Infinity' WHEN 7 THEN NULL
		WHEN 30 THEN 1e25 + id WHEN 33 THEN 1e-22 WHEN 50 THEN 9e18 WHEN 51 THEN 1e-18 ELSE id / 4 END,
	CASE WHEN id % 97 = 0 THEN 'NaN' WHEN id % 13 > 0 THEN id * 31 % 97 / 10.0 END, id / 3.0,
	CASE WHEN id % 9 > 0 THEN left(md5((id % 40)::text), id % 20) END, id % 5,
	CASE WHEN id % 100 = 1 THEN 'infinity' WHEN id % 19 > 0 THEN date '2024-03-01' + id * 5 % 60 END,
	timestamptz '2024-03-08' + id * 11 % 90 * interval '1 hour', id % 40 * interval '1 day 1 hour'
	FROM generate_series(1, 300) id$$);

-- Each list of functions over each window, against heap. Returns the number of queries.
CREATE FUNCTION over_all(functions text, windows text[]) RETURNS bigint LANGUAGE sql AS $$
	SELECT count(same(format('SELECT id, %s FROM @ WINDOW w AS (%s)',
		replace(functions, '~', ' OVER w'), w)))
	FROM unnest(windows) w
$$;
CREATE FUNCTION frames(prefix text, exclusions text[] = '{NO OTHERS}') RETURNS text[]
LANGUAGE sql AS $$
	SELECT array_agg(format('%s BETWEEN %s EXCLUDE %s', prefix, bounds, exclusion))
	FROM unnest(exclusions) exclusion, unnest('{UNBOUNDED PRECEDING AND CURRENT ROW,
		UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING, UNBOUNDED PRECEDING AND 2 PRECEDING,
		CURRENT ROW AND CURRENT ROW, CURRENT ROW AND UNBOUNDED FOLLOWING, 3 PRECEDING AND 4 FOLLOWING,
		5 PRECEDING AND 0 PRECEDING, 1 PRECEDING AND 3 PRECEDING, 2 FOLLOWING AND 6 FOLLOWING,
		4 FOLLOWING AND 1 FOLLOWING}'::text[]) bounds
$$;

-- Functions whose results do not depend on the order of peers, and those whose results do.
\set any_order 'count(*)~, count(n)~, sum(o)~, sum(i)~, avg(i)~, sum(n)~, avg(n)~, sum(wild)~, min(i)~, max(x)~, max(t)~, bool_and(o > 3)~, sum(100 / o) FILTER (WHERE o > 0)~, count(*) FILTER (WHERE p > 2)~, rank()~, dense_rank()~, percent_rank()~, cume_dist()~'
\set one_order 'sum(x)~, avg(x)~, sum(r)~, min(n)~, max(wild)~, avg(wild)~, first_value(t)~, last_value(n)~, nth_value(wild, 3)~, nth_value(id, p + 1)~, sum(span)~, string_agg(c, t) FILTER (WHERE id % 10 = 0)~, min(c)~'
\set no_frame 'row_number()~, ntile(4)~, ntile(nullif(o, 0))~, lag(t)~, lead(n, 3)~, lag(wild, -2, 0)~, lead(d, o - 9, ts::date)~, lag(i::text || t, 40)~, lag(1)~, lag(id, NULL, 0)~'
\set holes '''{NO OTHERS, CURRENT ROW, GROUP, TIES}'''

CREATE FUNCTION check_windows(any_order text, one_order text, no_frame text) RETURNS bigint
LANGUAGE sql AS $$
	SELECT over_all(any_order, '{"", PARTITION BY p, ORDER BY o DESC, PARTITION BY id,
			ORDER BY o RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING,
			ORDER BY o GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING,
			PARTITION BY c ORDER BY o GROUPS 1 PRECEDING EXCLUDE TIES}')
		+ over_all(one_order, '{ORDER BY id, ORDER BY id ROWS BETWEEN 9 PRECEDING AND 2 FOLLOWING,
			PARTITION BY p ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING}')
		+ over_all(no_frame, '{ORDER BY id, PARTITION BY p ORDER BY id DESC, PARTITION BY id}')
$$;

SELECT check_windows(:'any_order', :'one_order', :'no_frame');
SET flake.debug_batch_rows = 37;
SELECT over_all(:'any_order', frames('PARTITION BY p ORDER BY o, id ROWS', :holes));
SELECT over_all(:'any_order', frames('PARTITION BY p ORDER BY o GROUPS', :holes));
SELECT over_all(:'any_order', frames('PARTITION BY p ORDER BY o DESC RANGE', '{NO OTHERS, TIES}'));
SELECT over_all(:'one_order', frames('PARTITION BY p ORDER BY id ROWS', '{NO OTHERS, CURRENT ROW}'));
SELECT over_all('first_value(o)~, last_value(o)~, nth_value(o, 4)~',
	frames('PARTITION BY p ORDER BY o GROUPS', :holes));
SELECT over_all('count(*)~, sum(id)~', frames('ORDER BY o NULLS FIRST RANGE')
	|| frames('ORDER BY i DESC NULLS LAST RANGE') || frames('ORDER BY x RANGE')
	|| frames('ORDER BY wild RANGE'));
SET timezone = 'America/New_York';
SELECT over_all('count(*)~', array_agg(format(
	'ORDER BY %s RANGE BETWEEN %2$L PRECEDING AND %2$L FOLLOWING', key, distance)))
FROM unnest('{d, d DESC, ts, ts::timestamp, span}'::text[]) key,
	unnest('{1 day, 30 hours, 1 month}'::text[]) distance;
SET timezone = 'UTC';
SELECT over_all('count(*)~, max(id)~', '{
	ORDER BY id ROWS BETWEEN 9223372036854775807 PRECEDING AND 1000000000000 FOLLOWING,
	ORDER BY i RANGE BETWEEN 9223372036854775807 PRECEDING AND 9223372036854775807 FOLLOWING}');

-- Keys of each kind of equality, and keys that the planner drops as constant or repeated.
SELECT over_all('count(*)~, rank()~', array_agg(format('PARTITION BY %s ORDER BY %s', key, other)))
FROM unnest('{t, c, n, wild, x, span, ARRAY[p], p::bit(3), p::money}'::text[]) key,
	LATERAL (VALUES ('o'), (key)) others(other);
SELECT same('SELECT id, rank() OVER (PARTITION BY p, c ORDER BY o, t) FROM @ WHERE p = 1 AND o = 7');
SELECT same('SELECT id, rank() OVER (PARTITION BY p ORDER BY p) FROM @ WHERE p = 1');
SELECT same('SELECT id, rank() OVER (PARTITION BY p ORDER BY o) FROM @ WHERE p = id % 4');

-- Stacked windows, windows over groups, and a subquery's order.
\set stacked 'SELECT id, sum(n) OVER (PARTITION BY p, c ORDER BY id), rank() OVER (PARTITION BY p ORDER BY c), count(*) OVER (PARTITION BY p) FROM @'
SELECT same(:'stacked');
SELECT jsonb_array_length(jsonb_path_query_array(node(format('SELECT max(sum + rank + count) FROM (%s) q', :'stacked')),
	'$.Operators[*]."Cluster Key"')) AS sorts;
SELECT same('SELECT id, sum(id) OVER (PARTITION BY p), max(t) OVER (PARTITION BY o), count(*) OVER () FROM @');
SELECT same('SELECT p, o, sum(sum(n)) OVER (PARTITION BY p), rank() OVER (ORDER BY count(*)) FROM @ GROUP BY p, o');
SELECT same('SELECT id, row_number() OVER (), lag(t) OVER () FROM (SELECT * FROM @ ORDER BY o, id) q');
SELECT same_trace('SELECT p, id, sum(n) OVER (PARTITION BY p ORDER BY id) FROM @ ORDER BY p, id');
SELECT same_trace('SELECT id, rank() OVER (ORDER BY o, id) FROM @ ORDER BY o, id LIMIT 5 OFFSET 2');

-- Run conditions.
SELECT same(format('SELECT * FROM (SELECT id, %s) q WHERE %s', calls, condition))
FROM (VALUES
	('row_number() OVER (PARTITION BY p ORDER BY id) a FROM @', 'a <= 3'),
	('row_number() OVER (ORDER BY o, id) a FROM @', '5 > a'),
	('rank() OVER w a, lead(t, 2) OVER w FROM @ WINDOW w AS (PARTITION BY c ORDER BY id)', 'a = 2'),
	('count(*) OVER (ORDER BY o) a, sum(i) OVER (PARTITION BY p) FROM @', 'a < 40'),
	('dense_rank() OVER (PARTITION BY p ORDER BY o) a, count(*) OVER (PARTITION BY p) b FROM @',
		'a < 3 AND b > 30'),
	('row_number() OVER w a, sum(100 / (id - 9)) OVER w FROM @ WINDOW w AS (ORDER BY id)', 'a < 5')
) cases(calls, condition);

-- Errors come for the same rows as on heap, and for no others.
SELECT same_trace(format('SELECT id, %s FROM @ WINDOW w AS (ORDER BY id) ORDER BY id', call)) AS result, call
FROM unnest(ARRAY[
	'sum(1 / (id - 50)) OVER w', 'lag(1 / (id - 300)) OVER w', 'lead(id, 1, 1 / (id - 5)) OVER w',
	'lead(id, 1, 1 / (id - 300)) OVER w', 'first_value(1 / (id - 2)) OVER w',
	'sum(1 / (id - 300)) OVER (w ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING)',
	'sum(id * 1e305::float8) OVER w', 'avg(id % 2 * 1e200::float8) OVER w',
	'ntile(0) OVER w', 'ntile(3 - id) OVER w', 'nth_value(id, 7 - id) OVER w',
	'count(*) OVER (w ROWS -1 PRECEDING)', 'count(*) OVER (w GROUPS NULL PRECEDING)',
	'count(*) OVER (w ROWS BETWEEN CURRENT ROW AND NULL FOLLOWING)',
	'count(*) OVER (w RANGE -1 PRECEDING)']) call;
SELECT outcome('SELECT lag(1 / (id - 300)) OVER (ORDER BY id), sum(1 / (id - 1)) OVER
	(ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING) FROM @');

-- Offsets from parameters, and rescans.
SELECT same('SELECT k, (SELECT sum(s) FROM (SELECT sum(id) OVER (ORDER BY id ROWS k PRECEDING)
	+ lag(id, k) OVER (PARTITION BY p ORDER BY id) s FROM @) q) FROM generate_series(0, 3) k');

-- An aggregate's own functions: the moving ones only where PostgreSQL takes them.
CREATE FUNCTION log_in(text, int) RETURNS text LANGUAGE sql AS $$ SELECT $1 || '+' || $2 $$;
CREATE FUNCTION log_out(text, int) RETURNS text LANGUAGE sql AS
	$$ SELECT $1 || '-' || nullif($2 % 7, 0) $$;
CREATE AGGREGATE logged(int) (sfunc = log_in, stype = text, initcond = 'plain',
	msfunc = log_in, minvfunc = log_out, mstype = text, minitcond = 'moving');
CREATE AGGREGATE spoiling(int) (sfunc = int4pl, stype = int, finalfunc = int4abs,
	finalfunc_modify = read_write);
SELECT over_all('logged(id)~, logged(id) FILTER (WHERE o > 9)~, var_pop(n)~, array_agg(o)~',
	frames('PARTITION BY c, p ORDER BY id ROWS', '{NO OTHERS, CURRENT ROW}'));
SELECT outcome('SELECT spoiling(id) OVER () FROM @');

-- What is left to PostgreSQL.
CREATE FUNCTION my_number() RETURNS bigint WINDOW LANGUAGE internal AS 'window_row_number';
SELECT my_number() OVER (ORDER BY id) FROM f;
SELECT sum(random()) OVER () FROM f;
SET flake.engine = force;
SELECT same('SELECT id, my_number() OVER (ORDER BY id), rank() OVER (ORDER BY o) FROM @');
SET flake.engine = require;

-- The first row of each key.
CREATE FUNCTION check_first_rows() RETURNS bigint LANGUAGE sql AS $$
	SELECT sum(same(format(form, key, sort)))
	FROM (VALUES ('p', 'id DESC'), ('t, c', 'o NULLS FIRST, id'), ('n', 'x DESC, id'),
		('o', 't, id'), ('span', 'wild DESC, id'), ('x, p', 'i, id'), ('id', 'o')) cases(key, sort),
		unnest(ARRAY['SELECT DISTINCT ON (%1$s) * FROM @ ORDER BY %1$s, %2$s',
			'SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s) FROM @) q
			WHERE row_number = 1']) form
$$;
SELECT check_first_rows();
SELECT same_trace('SELECT DISTINCT ON (p) p, t FROM @ ORDER BY p DESC, id LIMIT 4');
SELECT same('SELECT DISTINCT ON (p) p, p + 1 FROM @');

-- PostgreSQL names windows from version 18.
CREATE FUNCTION plan(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
		RETURN NEXT replace(line, 'OVER (?)', 'OVER w');
	END LOOP;
END $$;
SELECT plan('SELECT sum(n) FROM (
	SELECT n, row_number() OVER (PARTITION BY t ORDER BY ts DESC) FROM f) q WHERE row_number = 1');
SELECT plan('SELECT sum(s) FROM (SELECT sum(n) OVER w s, rank() OVER w FROM f
	WINDOW w AS (PARTITION BY t ORDER BY ts)) q WHERE rank < 3');
SELECT plan('SELECT id FROM (SELECT id, row_number() OVER w FROM f WINDOW w AS (ORDER BY ts)) q
	WHERE row_number < 3');

-- Tiny batches, with colliding hashes and little memory.
SET flake.debug_batch_rows = 3;
SET flake.query_memory = '64kB';
SET flake.debug_colliding_hashes = on;
SELECT check_windows(:'any_order', :'one_order', :'no_frame'), check_first_rows();
RESET flake.debug_colliding_hashes;
RESET flake.debug_batch_rows;

-- Workers.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT check_windows(:'any_order', :'one_order', :'no_frame'), check_first_rows(), same(:'stacked');
SET max_parallel_workers_per_gather = 0;

-- One partition that is far larger than the allowance, and more keys than fit.
RESET flake.partition_rows;
CALL create_twins('id int, n numeric, t text');
CALL each('INSERT INTO @ SELECT id, id * 7919 % 10007 / 100.0::numeric(4, 1), md5((id % 9000)::text)
	FROM generate_series(1, 25000) id');
CREATE FUNCTION spills(query text, key text) RETURNS bool LANGUAGE sql AS $$
	SELECT same(format('SELECT sum(hashtext(q::text)) FROM (%s) q', query)) = 1 AND jsonb_path_exists(
		node(query), format('$.Operators[*] ? (exists(@."%s") && @."Bytes Spilled" > 0)', key)::jsonpath)
$$;
SELECT spills(format('SELECT id, %s FROM @ WINDOW w AS (ORDER BY id)', calls), 'Functions'), calls
FROM unnest(ARRAY['sum(n) OVER (), max(t) OVER ()', 'lag(t, 20000) OVER w, lead(n, id % 3) OVER w',
	'sum(id) OVER (w RANGE BETWEEN 12000 PRECEDING AND 9000 FOLLOWING)',
	'sum(n) OVER w, min(id) OVER (w ROWS 200 PRECEDING), lag(t) OVER w']) calls;
SELECT spills('SELECT DISTINCT ON (t) * FROM @ ORDER BY t, id DESC', 'Key');
SELECT spills('SELECT DISTINCT ON (id % 3) * FROM @ ORDER BY id % 3, id DESC', 'Key');

-- Stored rows that change their form late: wider, longer, NULL at last, or too many for a dictionary.
RESET flake.query_memory;
SET flake.partition_rows = 4000;
CALL create_twins('id int, wide bigint, rising numeric, outgrowing numeric, late text, many text');
CALL each($$INSERT INTO @ SELECT id, id::bigint << (id / 20000 * 20),
	round(id / 7.0, id / 8000), CASE WHEN id < 20000 THEN id * 1e14::numeric(15) ELSE id * 0.001 END,
	CASE WHEN id > 17000 THEN repeat('x', id % 3 * 255 + id / 20990 * 2000) END, id / 2
	FROM generate_series(1, 21000) id$$);
SELECT same('SELECT sum(hashtext(q::text)) FROM (SELECT DISTINCT ON (id % 20500) * FROM @
	ORDER BY id % 20500, id DESC) q');

-- A frame has only NULLs left after its sum was set aside, and then the scale changes.
CALL create_twins('n numeric, id int');
CALL each('INSERT INTO @ VALUES (9e18), (9e18), (9e18)');
CALL each('INSERT INTO @ SELECT CASE g WHEN 1 THEN 1 END FROM generate_series(1, 8) g
	UNION ALL VALUES (1e-18)');
CALL each('INSERT INTO @ VALUES (2), (''-Infinity''), (''Infinity''), (3), (4), (5), (6), (7)');
SELECT same('SELECT sum(n) OVER (ROWS 4 PRECEDING) FROM @ WHERE n IS DISTINCT FROM 1e-18');

-- The function's privilege is checked even where nothing calls it.
CREATE ROLE regress_window_reader;
GRANT USAGE ON SCHEMA twins TO regress_window_reader;
GRANT SELECT ON f, h TO regress_window_reader;
BEGIN;
REVOKE EXECUTE ON FUNCTION row_number() FROM PUBLIC;
SET LOCAL ROLE regress_window_reader;
SELECT outcome('SELECT row_number() OVER () FROM @'), outcome('SELECT FROM
	(SELECT row_number() OVER (PARTITION BY id) FROM @) q WHERE row_number = 1');
ROLLBACK;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_window_reader;
