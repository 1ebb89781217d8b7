-- Sorts give heap's order: for any type and collation, under a limit, in parallel and when spilled.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
SET flake.partition_rows = 700;
CALL create_twins('id int, few int2, big int8, r float8, m numeric(9,2), n numeric, huge numeric,
	s text, w text, c char(5), b bytea, u uuid, o oid, ok bool, t interval, e mood, j jsonb, a int[]');
CALL each($$
	INSERT INTO @ SELECT g, nullif(x % 5, 4),
		coalesce(('{9223372036854775807,-9223372036854775808}'::int8[])[g % 500], nullif(x % 9000, 0)::int8 << g % 48),
		coalesce(('{NaN,-NaN,0,-0,Infinity,-Infinity,1e-320}'::float8[])[g % 40], nullif(x % 90, 1) / 8.0),
		x % 1000 / 100.0, round(x % 300 / 100.0, g / 700),
		coalesce(('{NaN,Infinity,-Infinity,0,0.00,1e300,-1e300,1e-80,-1,-1.00001}'::numeric[])[g % 1500],
			nullif(x % 700, 0) / 7::numeric),
		CASE WHEN g % 13 > 0 THEN repeat('long prefix ', g % 3) || left(md5((x % 900)::text), g % 11) END,
		translate(left(md5(g::text), 1 + g % 5), '0123456789abcdef', 'aAáchHsßEé -_19я'),
		(ARRAY['a', 'a ', E'a\t', 'A', '', 'ab'])[g % 7], substr('\x0000000000000000ff00'::bytea, 1 + g % 10, g % 11),
		md5((x % 50)::text)::uuid, x::oid, nullif(g % 3, 2) = 1, make_interval(0, g % 2, 0, g % 4 * 15),
		(enum_range(NULL::mood))[g % 4], jsonb_build_object('k', round(x % 20, g % 2)), ARRAY[g % 3, x % 4]
	FROM generate_series(1, 2500) g, hashint4(g) x
$$);
SET flake.engine = require;

-- Letters that combine, punctuation that is ignored, numbers by value, and equal values that differ.
CALL create_icu_collation('czech', 'cs');
CALL create_icu_collation('shifted', 'en-u-ka-shifted-kn');
CALL create_icu_collation('caseless', 'und-u-ks-level1', is_deterministic => false);
DO $$
BEGIN
	CREATE COLLATION english (provider = libc, locale = 'en_US.UTF-8');
EXCEPTION WHEN invalid_parameter_value THEN
	CALL create_icu_collation('english', 'en');
END $$;

CREATE FUNCTION in_order(query text, twin text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	result text[];
BEGIN
	EXECUTE format('SELECT array(SELECT q::text FROM (%s) q)', replace(query, '@', twin)) INTO result;
	RETURN result;
END $$;

CREATE FUNCTION sort_of(query text) RETURNS jsonb LANGUAGE sql AS $$
	SELECT jsonb_path_query_first(node(query), 'strict $.** ? (exists (@."Sort Key"))')
$$;

CREATE TABLE cases USING heap AS
SELECT query, in_order(query, 'h') AS on_heap
FROM unnest(ARRAY[
		'few', 'big DESC', 'big NULLS FIRST', 'r', 'm::real DESC NULLS LAST', 'm', 'n DESC', 'huge', 'huge DESC',
		's COLLATE "C"', 's COLLATE "C" DESC', 's USING ~>~', 'c COLLATE "C"', 'c COLLATE english DESC', 'b', 'b DESC',
		'u', 'o', 'ok', 't', 'e DESC', 'j', 'a', 'w COLLATE english', 's COLLATE english DESC NULLS LAST',
		'w COLLATE czech', 'w COLLATE shifted DESC', 'w COLLATE caseless', 'w::name COLLATE czech',
		'few DESC, ok, s COLLATE "C", n', 'id / 3, w COLLATE english', 'id / 3, j DESC', 'm, huge', 'id DESC'
	]) keys,
	unnest(ARRAY['', 'LIMIT 7', 'LIMIT 300 OFFSET 400']) bound,
	format('SELECT id, n FROM @ ORDER BY %s, id %s', keys, bound) query;
INSERT INTO cases SELECT query, in_order(query, 'h') FROM unnest(ARRAY[
	'SELECT * FROM @ ORDER BY e, id',
	'SELECT * FROM @ ORDER BY m DESC, id LIMIT 50',
	'SELECT id FROM @ WHERE id < 0 ORDER BY s',
	'SELECT id FROM @ ORDER BY o LIMIT ALL',
	'SELECT id FROM @ ORDER BY o LIMIT 9223372036854775807 OFFSET 2400',
	'SELECT id FROM @ ORDER BY o LIMIT (SELECT 3) OFFSET NULL',
	'SELECT id FROM @ ORDER BY o LIMIT length(current_schema)',
	'SELECT few FROM @ ORDER BY few FETCH FIRST 3 ROWS WITH TIES',
	'SELECT few FROM @ ORDER BY few DESC FETCH FIRST 3 ROWS WITH TIES',
	'SELECT u, ok FROM @ ORDER BY u, ok OFFSET 100 FETCH FIRST 9 ROWS WITH TIES',
	'SELECT few FROM (SELECT few, id FROM @ ORDER BY few, id) q ORDER BY few FETCH FIRST 3 ROWS WITH TIES',
	'SELECT array(SELECT id FROM @ ORDER BY o LIMIT g) FROM unnest(''{2,NULL,0,900,1}''::int[]) g',
	'SELECT id FROM (SELECT id, o FROM @ ORDER BY o LIMIT 100) q ORDER BY id LIMIT 5',
	'(SELECT id FROM @ WHERE ok ORDER BY id) UNION ALL (SELECT -id FROM @ ORDER BY 1) ORDER BY 1'
]) query;

CREATE VIEW wrong AS SELECT query FROM cases WHERE in_order(query, 'f') <> on_heap;
SELECT count(*), sum(cardinality(on_heap)) FROM cases;
TABLE wrong;

SET flake.debug_batch_rows = 37;
SET flake.query_memory = '64kB';
TABLE wrong;
SELECT (sort_of('SELECT * FROM @ ORDER BY s') -> 'Runs Spilled')::int > 16 AS merged_twice;

SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT query FROM cases WHERE query ~ '\*|huge|english|TIES|LIMIT g' AND in_order(query, 'f') <> on_heap;
RESET flake.query_memory;
RESET flake.debug_batch_rows;
SET parallel_leader_participation = off;
SELECT query FROM cases WHERE query ~ '\*|big|caseless|TIES' AND in_order(query, 'f') <> on_heap;
RESET parallel_leader_participation;
SET max_parallel_workers_per_gather = 0;

-- The input of a window keeps equal keys together, also when their hashes collide.
CREATE VIEW windows AS
SELECT keys, same(format('SELECT id, count(*) OVER w, lag(id) OVER w FROM @ WINDOW w AS (PARTITION BY %s ORDER BY o)', keys))
FROM unnest(ARRAY['b', 'c', 'u, few', 'n, s COLLATE english', 'w COLLATE caseless', 't, e', 'j', 'few::int::bit(3)']) keys;
SELECT sum(same) FROM windows;
SET flake.debug_colliding_hashes = on;
SET flake.query_memory = '64kB';
SELECT sum(same) FROM windows;
RESET flake.debug_colliding_hashes;
RESET flake.query_memory;

-- A Top-N keeps few rows, also when the best come last.
SELECT keys, sort_of(query) ->> 'Operator' AS operator, sort_of(query) -> 'Sort Key' AS shown,
	(sort_of(query) -> 'Peak Memory')::int < 100 AS small
FROM unnest(ARRAY['id DESC', 'w COLLATE czech NULLS FIRST, id', 's USING ~>~ NULLS LAST']) keys,
	format('SELECT * FROM @ ORDER BY %s LIMIT 5', keys) query;

-- A cached plan takes each execution's limit.
SET plan_cache_mode = force_generic_plan;
PREPARE first_rows(int, int) AS SELECT array(SELECT id FROM f ORDER BY id DESC LIMIT $1 OFFSET $2);
EXECUTE first_rows(2, 0);
EXECUTE first_rows(NULL, 2497);
EXECUTE first_rows(0, 5);
EXECUTE first_rows(-1, 0);
RESET plan_cache_mode;

-- Comparisons that ASCII letters decide agree with the library, beside any other character.
CALL create_twins('id int, a text, b text');
CALL each($$
	INSERT INTO @ SELECT g, letters[1] || letters[2] || letters[3], letters[1 + g % 2 * 5] || letters[4] || letters[5]
	FROM generate_series(1, 6000) g, LATERAL (SELECT array(
		SELECT coalesce(('{"","",l,L,l,c,h,a,A,n,·,é,ß,я}'::text[] || chr(771))[x % 30], chr(1 + x / 30 % 127))
		FROM generate_series(1, 6) i, abs(hashint4(g * 6 + i)) x) AS letters) l
$$);
CALL create_icu_collation('icu_english', 'en');
CALL create_icu_collation('spanish', 'es');
CALL create_icu_collation('root', 'und');
SELECT name, same(format('SELECT id, a < b COLLATE %1$s, a = b COLLATE %1$s FROM @', name))
FROM unnest(ARRAY['english', 'icu_english', 'spanish', 'root', 'czech', 'shifted']) name;

-- A large sort goes one range of its first key at a time, also if later rows lie outside them all.
RESET flake.partition_rows;
CALL create_twins('id int, x int8, n numeric, s text');
CALL each($$
	INSERT INTO @ SELECT g, CASE g % 50 WHEN 0 THEN NULL WHEN 1 THEN 9223372036854775807 ELSE hashint4(g) % (g + 1) END,
		CASE WHEN g = 44000 THEN 'NaN' ELSE round(hashint4(g) % 9000 / 7.0, g / 20000) END, 'same start ' || nullif(hashint4(g) % 20000, 7)
	FROM generate_series(1, 45000) g
$$);
SELECT keys, in_order(query, 'f') = in_order(query, 'h') AS right
FROM unnest(ARRAY['x', 'x DESC NULLS LAST', 'n DESC', 's COLLATE "C"']) keys,
	format('SELECT id FROM @ ORDER BY %s, id', keys) query;
SELECT same('SELECT sum(id * previous) FROM (SELECT id::int8, lag(id) OVER (PARTITION BY s ORDER BY id) AS previous FROM @) q');

DROP SCHEMA twins CASCADE;
