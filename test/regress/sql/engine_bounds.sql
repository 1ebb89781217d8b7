-- What a Top-N's bound and a plain LIMIT leave unread.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/pruning.psql
\set ECHO all
CALL create_twins('id int, late int8, m numeric, r float8, name text COLLATE "C", long bytea,
	icu text COLLATE "en-x-icu", mixed int');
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
