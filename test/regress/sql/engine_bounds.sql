-- What a Top-N's bound and a plain LIMIT leave unread.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/pruning.psql
\set ECHO all
CALL create_icu_collation('english', 'en');
CALL create_twins('id int, late int8, m numeric, r float8, name text COLLATE "C", long bytea,
	icu text COLLATE english, mixed int');
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
SET flake.partition_rows = 4096;
CALL each($$
	INSERT INTO @ SELECT g, CASE WHEN g % 500 <> 7 OR g / 2048 <> 4 THEN g / 3 END,
		CASE WHEN g = 5000 THEN 'NaN' ELSE round(g / 7.0 - 1000, g / 4096) END,
		CASE WHEN g = 9000 THEN 'NaN' ELSE g / 8.0 END, 'n' || lpad(g::text, 5, '0'),
		(g / 8192 || repeat('x', 70) || g)::bytea, (ARRAY['a', 'B', 'c', 'D', 'e'])[g / 4096 + 1] || g % 50,
		g * 7919 % 20480
	FROM generate_series(0, 20479) g
$$);

-- Five partitions of two blocks.
SELECT keys, pruned.*, always_same(query) FROM unnest(ARRAY[
	'id', 'id DESC', 'late', 'late NULLS FIRST', 'late DESC', 'late DESC NULLS LAST', 'm', 'm DESC',
	'r', 'r DESC', 'name', 'name DESC', 'long', 'long DESC', 'icu', 'icu DESC', 'icu COLLATE "C"', '-id'
]) keys, format('SELECT id FROM @ ORDER BY %s, id LIMIT 3', keys) query, pruned(query);
SELECT query, pruned.*, always_same(query) FROM unnest(ARRAY[
	'SELECT id FROM @ ORDER BY id DESC LIMIT 10 OFFSET 5000',
	'SELECT id FROM @ ORDER BY late DESC NULLS LAST FETCH FIRST 3 ROWS WITH TIES',
	'SELECT id FROM @ WHERE id % 9000 = 1 ORDER BY id DESC LIMIT 1',
	'SELECT a.id, b.r FROM @ a LEFT JOIN h b ON a.mixed = b.id AND b.id < 99 ORDER BY a.id DESC LIMIT 3',
	'SELECT id, sum(id) OVER () FROM @ ORDER BY id DESC LIMIT 3'
]) query, pruned(query);

-- The table that promises most is read first.
CALL each('CREATE TABLE @_parts (id int) PARTITION BY RANGE (id)');
SELECT format('CREATE TABLE %s_%s PARTITION OF %1$s_parts FOR VALUES FROM (%2$s) TO (%2$s + 1000) USING %s',
	twin, low, CASE twin WHEN 'f' THEN 'flake' ELSE 'heap' END)
FROM unnest('{f,h}'::text[]) twin, generate_series(0, 2000, 1000) low \gexec
CALL each('INSERT INTO @_parts SELECT generate_series(0, 2999)');
SELECT keys, pruned.*, always_same(query) FROM unnest(ARRAY['id', 'id DESC']) keys,
	format('SELECT id FROM (SELECT id FROM @_parts UNION ALL SELECT id FROM @_1000) u ORDER BY %s LIMIT 3', keys) query,
	pruned(query);

-- Where zones tell nothing, rows are dropped.
SELECT dropped(query) > 12000 AS drops, always_same(query)
FROM concat('SELECT id FROM @ WHERE name LIKE ''%1%'' ORDER BY mixed LIMIT 100') query;

-- What could fail sees every row, as on heap, unless PostgreSQL puts it off until after the sort.
CREATE FUNCTION inverse(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 9 / $1; END';
CREATE AGGREGATE inverse_max(int) (sfunc = int4larger, stype = int, finalfunc = inverse);
SELECT query, outcome(query || ' ORDER BY 1 DESC LIMIT 1') FROM unnest(ARRAY[
	'SELECT id, 9 / id FROM @',
	'SELECT id FROM @ WHERE 9 / id >= 0',
	'SELECT a.id, 9 / a.id FROM @ a JOIN @_0 b ON a.mixed % 1000 = b.id',
	'SELECT a.id FROM @ a JOIN @_0 b ON 9 / a.id = b.id',
	'SELECT a.id FROM @ a LEFT JOIN @_0 b ON a.mixed = b.id AND 9 / (a.id + b.id) > 0',
	'SELECT id, 1 FROM @ UNION ALL SELECT id, 9 / id FROM @_parts',
	'SELECT max(id), inverse_max(id) FROM @ GROUP BY id',
	'SELECT max(id), percentile_disc((id = 0)::int * 2) WITHIN GROUP (ORDER BY id) FROM @_0 GROUP BY id',
	'SELECT id, percentile_disc((id = 0)::int * 2) WITHIN GROUP (ORDER BY id) FROM @_0 GROUP BY id',
	'SELECT id, inverse(id) FROM @'
]) query;
SELECT query, pruned.* FROM unnest(ARRAY[
	'SELECT id, m * 2, id / 7, id::text FROM @ WHERE name ~ ''1.*3''',
	'SELECT id, inverse(id) FROM @',
	'SELECT id, id + 1 FROM @'
]) query, pruned(query || ' ORDER BY 1 DESC LIMIT 1');

-- These cannot fail, even for the extreme values in the rows that the bound skips.
CALL each($$
	CREATE TABLE @_ends (id int, i int, b int8, n numeric, r float8, t text, y bytea, ts timestamp,
		tz timestamptz, v interval, a int[], j jsonb);
	ALTER TABLE f_ends SET ACCESS METHOD flake, SET (autovacuum_enabled = off)$$);
CALL each($$
	INSERT INTO @_ends VALUES
		(-1, -2147483648, -9223372036854775808, 'NaN', 'NaN', '', '', '4714-11-24 BC', '4714-11-24 BC',
			'-178000000 years', '{}', 'null'),
		(-2, 2147483647, 9223372036854775807, '-Infinity', '-Infinity', 'a''"b c', '\x00ff5c',
			'294276-12-31 23:59:59', '294276-12-31 23:59:59', '2147483647 days', '{{1},{2}}', '[1]'),
		(-3, 0, 0, 1e1000, 1e308, ',', '\x80', 'infinity', '-infinity', '0', '{NULL}', '{"k": 1}');
	INSERT INTO @_ends (id) SELECT generate_series(1, 4200)$$);
SELECT (pruned(query)).partitions ~ 'top-n' AS is_pruned, outcome(query), columns FROM unnest(ARRAY[
	$$encode(y, 'hex'), encode(y, 'BASE64'), encode(y, 'escape'), y || y, length(y), substr(y, i), substr(y, i, 2)$$,
	$$initcap(t), btrim(t, t), translate(t, t, ''), reverse(t), quote_ident(t), quote_literal(t), hashtext(t)$$,
	$$split_part(t, t, 2), lpad(t, 5, t), rpad(t, 0), t::char(1), t::varchar(1), to_hex(i), to_hex(b)$$,
	$$concat(i, '-', n, ts), concat_ws(t, r, v), t || i, r::text, ts::text, tz::text, y::text, j::text, (i > 0)::text$$,
	$$trunc(n), trunc(n, i), sign(n), trim_scale(n), trunc(r), sign(r), mod(i, 3), i | i, b # b, ~b, i << i, b >> i$$,
	$$date_trunc('day', ts), date_trunc('hour', ts), extract(minute FROM ts), date_part('second', tz), ts::time$$,
	$$a[i], a[1][i], cardinality(a), array_length(a, i), j[t], j[i]$$
]) columns, format('SELECT id FROM (SELECT id, %s FROM @_ends ORDER BY id DESC LIMIT 1) s (id) WHERE s IS DISTINCT FROM NULL',
	columns) query;

-- And these do fail for them.
SELECT outcome(format('SELECT id, %s FROM @_ends ORDER BY id DESC LIMIT 1', expr)), expr FROM unnest(ARRAY[
	$$encode(y, t)$$, $$encode(y, 'octal')$$, 'substr(y, 1, i)', 'split_part(t, t, i)', 'split_part(t, t, 0)', 'lpad(t, i)',
	$$"varchar"(t, 5, false)$$, 't::int', 'mod(i, 0)', $$date_trunc('month', ts)$$, 'extract(hour FROM ts::date)'
]) expr;

-- The best rows by the zones are deleted, and better ones are inline or have a default.
CALL each('DELETE FROM @ WHERE id > 16000');
CALL each('ALTER TABLE @ ADD added int DEFAULT 5');
CALL each('INSERT INTO @ (id, added) VALUES (-1, 4), (30000, NULL)');
SELECT keys, always_same(format('SELECT id FROM @ ORDER BY %s, id LIMIT 3', keys))
FROM unnest(ARRAY['id', 'id DESC', 'added', 'added DESC']) keys;

-- Each execution has its own bound, and a volatile condition sees every row.
SELECT same('SELECT n, (SELECT id FROM @ WHERE id % 7 = n ORDER BY id DESC LIMIT 1 OFFSET n * 300)
	FROM generate_series(0, 6) n');
CREATE SEQUENCE calls;
SELECT id FROM f WHERE nextval('calls') + id <> 0 ORDER BY id DESC LIMIT 1;
SELECT currval('calls');

SELECT * FROM pruned('SELECT 1 FROM @ WHERE mixed > 5 LIMIT 10');

DROP SCHEMA twins CASCADE;
