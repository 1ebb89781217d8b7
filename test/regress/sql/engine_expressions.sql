-- Expressions give heap's values, in kernels where there are some.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int, z int, m numeric(9,2), n numeric, r float8, d date, tz timestamptz, s text,
	w text, c char(4), u uuid, ok bool, j jsonb, a int[]');
CALL each($$
	INSERT INTO @ SELECT g, nullif(g % 5, 4), g / 7.0, round(g / 7.0, g % 4), g / 8.0,
		date '1999-12-01' + g % 400, timestamptz '2021-03-01' + g * interval '7 min',
		CASE WHEN g % 7 = 0 THEN 'n/a' WHEN g % 11 > 0 THEN (g % 50)::text END, 'é' || md5(g::text),
		'c' || g % 3, md5((g % 9)::text)::uuid, nullif(g % 3, 2) = 1, jsonb_build_object('k', g % 3),
		ARRAY[g % 2, 7]
	FROM generate_series(1, 9000) g
$$);

SELECT expression, same(query) AS groups, row_by_row(query) FROM unnest(ARRAY[
	'id * 2 + z', 'm * (1 - m) + n', 'n / 3', 'r * z', 'm::int + n::int8', 'd + z', 'extract(month FROM d)',
	'date_trunc(''day'', tz)', 'upper(s) || c', 'substr(w, 2, 2)', 'w LIKE ''%ab%''', 'u > md5(''1'')::uuid',
	'CASE WHEN z = 0 THEN m WHEN z = 1 THEN n ELSE 0 END', 'CASE z WHEN 1 THEN ''one'' WHEN 2 THEN ''two'' END',
	'CASE WHEN z <> 0 THEN id / z END', 'coalesce(z, 1 / (z - z), 0.50)', 'coalesce(s, w)', 'nullif(z, 2)',
	'z IS DISTINCT FROM 2', 'z = 0 OR id / z > 4000', 'ok AND z > 1', 'NOT ok', 'ok IS NOT FALSE', 's IS NULL',
	'z IN (1, 2, NULL)', 'n NOT IN (1.000, 2)', 'c IN (''c1  '', ''x'')', 'r IN (0.5, ''NaN'')',
	'CASE WHEN s <> ''n/a'' THEN s::int END', 's ~ ''^1''', 'j ->> ''k''', 'a[1]', 'greatest(z, 2)',
	'z IN (SELECT generate_series(1, 2))', 'length(t::text)', 'tableoid = ''@''::regclass',
	'least(m, n, 600)', 'greatest(s, w, c)', 'least(r, z)', 'greatest(a, ARRAY[1])', '''#'' || z', '(-id)::text::int2',
	'('' '' || id)::int', 'encode(w::bytea, ''hex'')', 'tz - d > interval ''7800 days''', 'extract(epoch FROM tz - d)',
	'regexp_replace(w, ''([a-f]+?)(\d)?'', ''<\2\1>'', ''g'')', 'substring(w FROM ''^é(\d+)'')', 'w ~* ''É(.)\1''',
	'(regexp_match(w, ''(a+)|b''))[1]', '(regexp_match(w, ''(a)(.)''))[2]', 'concat(s, ''|'', c, z)', 'concat(s, ok)',
	's LIKE ANY (''{1%,%2,NULL}'')', 'w !~ ALL (''{aa,bb}'')', 'z > ALL (''{0}'')', 'z < ANY (''{}'')'
]) expression, format('SELECT %s, count(*) FROM @ t GROUP BY 1', expression) query;

-- An expression over a dictionary runs once for each entry that a surviving row uses.
CREATE SEQUENCE calls;
CREATE FUNCTION counted(text) RETURNS int IMMUTABLE STRICT LANGUAGE plpgsql AS
	$$BEGIN PERFORM nextval('calls'); RETURN $1::int; END$$;
SELECT sum(counted(s)) FROM f WHERE id % 7 <> 0;
SELECT currval('calls');
SELECT sum(s::int) FROM h WHERE id % 7 <> 0;

-- Errors are PostgreSQL's own.
SELECT sum(id / z) FROM f;
SELECT sum(id * 1000000) FROM f;
SELECT max(m::numeric(4,2)) FROM f;
SELECT sum(s::int) FROM f;
SELECT max((id || '0')::int2) FROM f;
SELECT count(*) FROM f WHERE w ~ '(';

-- A regular expression with too many states is handed back to PostgreSQL midway.
SELECT same($$SELECT id FROM @ WHERE translate(w, '0123456', 'aaaaaaa') ~ 'a.{14}b$'$$);

-- Large results make batches smaller, and lose no row.
SELECT same('SELECT z, sum(length(repeat(w, 3000))), count(*) FROM @ WHERE id < 3000 GROUP BY z');
SELECT same('SELECT sum(length(repeat(w, 3000))), count(random()) FROM @ WHERE id < 1000');
SELECT same('SELECT s, sum(length(repeat(s, 300000))) FROM @ WHERE id < 120 GROUP BY s');

-- Values too long for a lane, such as quotients, are worked out in 128 bits.
SELECT count(*), sum(same(query)) FROM unnest(ARRAY[
	'q + n', 'm - q', 'q * 100.0', 'q * q * q', '-q', 'abs(q)', 'q < n', 'q >= id / 7.0', 'round(q)', 'round(q, id % 25)',
	'round(q, -1)', 'q::numeric(12,3)', 'n * 1e16 + 0.001', 'x::numeric', '(x / 1000)::real::numeric',
	'(r * 1e-3)::numeric', '(1e14::float8 + r)::numeric', '(x * 1e20)::numeric', 'q > 1234.0000000000000000000001',
	'q / (n + 1e-17)', '(n * 1e20 + 1) / nullif(q, 0)', 'q / (q * 1e9 + 0.5)', 'q * 1e12 / -7', '(q - q) / (1e19 + id)',
	'(1e20 * id + 5) / 10', '(1e19 + id) / (1e19 + 500)', '1e19 * id / 9e35', 'q / 3e-20'
]) expression, format('SELECT id, %s FROM (SELECT *, hashint4(id) %% 9999 / nullif(n, 0) AS q,
	hashint4(id) / 10::float8 ^ (id %% 9 + 1) AS x FROM @) t WHERE id < 1000', expression) query;
SELECT max((id / 7.0)::numeric(5,2)) FROM f;
SELECT max(id * 1e20 / z) FROM f;
SELECT sum(same(format('SELECT id, round(hashint4(id) * 1e%s / 7, %s) / nullif(round(hashint4(-id) * 1e%s / 3, %s), 0)
	FROM @ WHERE id < 200', a, b, c, d)))
FROM unnest('{-9,3,14}'::int[]) a, unnest('{0,11}'::int[]) b, unnest('{-10,1,18}'::int[]) c, unnest('{2,17}'::int[]) d;

-- A very long CASE is left to PostgreSQL.
SELECT same(query), row_by_row(query) FROM (
	SELECT format('SELECT CASE id %s END FROM @', string_agg(format('WHEN %s THEN -%1$s', g), ' ')) AS query
	FROM generate_series(1, 200) g) long;

-- A rescan leaves nothing behind.
SELECT max(bytes) - min(bytes) < 2000000 AS steady FROM (
	SELECT (SELECT max(length(s || repeat(g::text, 20000))) FROM f WHERE id = 1),
		(SELECT sum(total_bytes) + g * 0 FROM pg_backend_memory_contexts WHERE name = 'ExprContext') AS bytes
	FROM generate_series(100, 400) g OFFSET 0) scans;

DROP SCHEMA twins CASCADE;
