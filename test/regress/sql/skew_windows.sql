-- Windows whose dominant keys are spread over all processes give heap's rows, digits and errors.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
SET flake.engine = require;
SET flake.skew_handling = force;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET flake.partition_rows = 30;
SET flake.inline_rows = 0;
CALL create_twins('id int, p int, o int, n numeric, wild numeric, x float8, t text');
CALL each($$INSERT INTO @ SELECT id, CASE WHEN id % 10 < 6 THEN 0 WHEN id % 10 > 7 THEN id % 7 END,
	nullif(id * 7 % 11, 9), CASE WHEN id % 11 > 0 THEN round(id * 37 % 10 / 7.0, id / 100) END,
	CASE id WHEN 290 THEN 'NaN' WHEN 200 THEN 'Infinity' WHEN 30 THEN 1e25 WHEN 133 THEN 1e-22
		WHEN 50 THEN 9e18 WHEN 151 THEN 9e18 ELSE id / 4 END,
	id * 31 % 97 / 10.0, CASE WHEN id % 9 > 0 THEN left(md5((id % 4)::text), id % 3 * 9) END
	FROM generate_series(1, 300) id$$);

-- The sum of a line of EXPLAIN ANALYZE over a query's operators.
CREATE FUNCTION total(plan jsonb, label text) RETURNS numeric LANGUAGE sql AS $$
	SELECT coalesce(sum(value::numeric), 0)
	FROM jsonb_path_query(plan, format('strict $.**."%s"', label)::jsonpath, silent => true) value
$$;

-- Compares a query with heap, and tells what became of its windows' partitions.
CREATE FUNCTION way(query text) RETURNS text LANGUAGE sql AS $$
	SELECT CASE WHEN total(plan, 'Rows Collected') > 0 THEN 'collected'
		WHEN total(plan, 'Keys Split') > 0 THEN 'split' ELSE 'whole' END
	FROM format('SELECT sum(hashtext(ROW(q.*)::text)) FROM (%s) q', query) summed, same(summed) rows,
		node(summed) plan
	WHERE rows = 1
$$;
CREATE FUNCTION way(functions text, w text) RETURNS text LANGUAGE sql AS $$
	SELECT way(format('SELECT id, %s FROM @ WINDOW w AS (%s)', replace(functions, '~', ' OVER w'), w))
$$;

-- Functions whose results do not depend on the order of peers, and those whose results do.
\set any_order 'count(*)~, count(n)~, sum(o)~, avg(n)~, sum(n)~, sum(wild)~, max(x)~, min(t)~, bool_and(o > 0)~, sum(100 / o) FILTER (WHERE o > 0)~, rank()~, dense_rank()~, percent_rank()~, cume_dist()~'
\set one_order 'row_number()~, ntile(7)~, ntile(999)~, lag(t)~, lead(n, 3)~, lag(wild, -120, 0)~, max(n)~, first_value(id)~, last_value(t)~, nth_value(id, 110)~'

SELECT w, way(:'any_order', w) FROM unnest(ARRAY['ORDER BY o', 'ORDER BY id / 1000',
	'PARTITION BY p', 'PARTITION BY p ORDER BY o DESC, t']) w;

-- Where these are cut depends on which process reads which rows.
SELECT count(way(:'any_order', w))
FROM unnest(ARRAY['', 'PARTITION BY t, p ORDER BY wild', 'PARTITION BY n ORDER BY ARRAY[o]']) w;
SELECT w, way(:'any_order' || ', ' || :'one_order', w) FROM unnest(ARRAY['ORDER BY x DESC, id',
	'PARTITION BY p ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 3 FOLLOWING',
	'PARTITION BY p ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING',
	'ORDER BY id ROWS BETWEEN 130 PRECEDING AND 2 PRECEDING',
	'ORDER BY id ROWS BETWEEN 2 PRECEDING AND 5 FOLLOWING EXCLUDE CURRENT ROW']) w;
SELECT way('sum(x)~, string_agg(t, '','')~', 'ORDER BY id ROWS 5 PRECEDING');
SELECT way('first_value(o)~, last_value(o)~', 'ORDER BY o RANGE CURRENT ROW');

-- What needs whole partitions shares only the sort. Without PARTITION BY it stays in the leader.
SELECT functions, frame, way(functions, 'PARTITION BY id / 1000 ORDER BY id ' || frame) AS keyed,
	way(functions, 'ORDER BY id ' || frame) AS keyless
FROM (VALUES ('sum(x)~', ''), ('lag(id, o)~, ntile(nullif(o, 0))~', ''),
	('sum(n)~, dense_rank()~', 'RANGE 20 PRECEDING'),
	('min(n)~', 'ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING')) v (functions, frame);

-- Stacked windows, run conditions, a join that probes with the pieces, and no rows at all.
\set stacked 'SELECT id, lag(id) OVER (PARTITION BY p, t ORDER BY o, id), rank() OVER (PARTITION BY p, t ORDER BY o), count(n) OVER (PARTITION BY p, t), avg(n) OVER (PARTITION BY p) FROM @'
\set top 'SELECT * FROM (SELECT id, rank() OVER w, sum(n) OVER w FROM @ WINDOW w AS (PARTITION BY p ORDER BY o, id)) q WHERE rank <= 120'
SELECT way(:'stacked'), way(:'top');
SELECT way('SELECT *, sum(s) OVER (ORDER BY id) FROM (SELECT id, sum(o) OVER (ORDER BY id) s FROM @) q');
SELECT way('SELECT a.id, q.* FROM @ a JOIN (SELECT row_number() OVER (ORDER BY x, id) r, id i FROM @) q
	ON a.o = q.r % 10');
SELECT way('SELECT rank() OVER (ORDER BY o), sum(o) OVER () FROM @ WHERE id * id = 2');
SELECT outcome('SELECT max(s) FROM (SELECT sum(1 / (id - 250)) OVER (ORDER BY id) s FROM @) q'),
	outcome('SELECT max(s) FROM (SELECT ntile(0) OVER (ORDER BY id) s FROM @) q');

-- Of a dominant key's rows, only each batch's first are kept.
SELECT function, same(query), total(node(query), 'Rows Removed by Top-N') > 100 AS removed
FROM (VALUES ('rank', 'o / 2'), ('row_number', 'o, id'), ('dense_rank', 'o')) v (function, keys),
	format('SELECT * FROM (SELECT id, %s() OVER (PARTITION BY p ORDER BY %s) r FROM @) q
		WHERE r <= 2 ORDER BY id', function, keys) query;

SELECT same('SELECT * FROM (SELECT id, p, o, rank() OVER (PARTITION BY p ORDER BY o) r
	FROM (SELECT id, p, o / 2 o FROM @ ORDER BY 2, 3, 1) s) q WHERE r <= 2 ORDER BY id');

-- A row past the run condition does not raise its error.
SELECT way('SELECT * FROM (SELECT rank() OVER w, sum(1 / (id - 150)) OVER w FROM @
	WINDOW w AS (PARTITION BY id / 1000 ORDER BY id)) q WHERE rank <= 20');

SET flake.debug_batch_rows = 3;
SET flake.debug_colliding_hashes = on;
SET flake.query_memory = '64kB';
SELECT way(:'stacked'), way(:'top'), way(:'one_order', 'PARTITION BY p ORDER BY id DESC');
RESET flake.debug_batch_rows;
RESET flake.debug_colliding_hashes;
SET flake.skew_handling = off;
SELECT way(:'stacked'), way('rank()~', 'ORDER BY o'), way('sum(o)~', '');

-- Without force: a key that dominates only late, with spilling, and keys of which none does.
SET flake.skew_handling = auto;
SET max_parallel_workers_per_gather = 1;
SET parallel_leader_participation = off;
SET flake.query_memory = '1MB';
SET flake.partition_rows = 20000;
CALL create_twins('id int, p int');
CALL each($$INSERT INTO @ SELECT id, CASE WHEN id % 100 > 0 AND (id < 25000 OR id % 5 < 2) THEN id END
	FROM generate_series(1, 70000) id$$);
SELECT same(query), total(plan, 'Keys Split') AS keys_split,
	total(plan, 'Rows Redistributed') BETWEEN 11000 AND 16000 AS moved_half,
	total(plan, 'Runs Spilled') > 0 AS spilled
FROM unnest('{p, id % 100}'::text[]) key,
	format('SELECT sum(s * id) FROM (SELECT id, sum(id) OVER (PARTITION BY %s ORDER BY id) s FROM @) q',
		key) query, node(query) plan;

-- A dominant key among many unique ones is thinned out before it reaches its owner.
\set first 'SELECT sum(id) FROM (SELECT DISTINCT ON (p) id FROM @ ORDER BY p, id DESC) q'
\set passed '$.Operators[*] ? (@.Operator == "Partial First Rows").Rows'
RESET flake.query_memory;
SELECT same(:'first'), jsonb_path_query_first(node(:'first'), :'passed')::int AS passed;
SET flake.skew_handling = off;
SELECT jsonb_path_query_first(node(:'first'), :'passed')::int AS passed;

DROP SCHEMA twins CASCADE;
