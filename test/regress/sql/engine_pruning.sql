-- Which partitions each form of condition leaves, of ten, and that the rows are heap's.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_icu_collation('english', 'en');
CALL create_twins('id int, big int8, m numeric(9,2), r float8, d date, ts timestamp, tz timestamptz,
	v varchar(12), icu text COLLATE english, c char(6), u uuid, ok bool, late int');
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
SET flake.partition_rows = 1000;
CALL each($$
	INSERT INTO @ SELECT g, g * 1000000000::int8, g / 100.0, g / 8.0, date '2021-01-01' + g / 100,
		at, at, 'k' || lpad(g::text, 5, '0'), (ARRAY['a', 'B', 'c', 'D', 'e'])[g / 2000 + 1] || g % 3,
		'c' || g / 1000, (lpad(to_hex(g), 8, '0') || repeat('0', 24))::uuid, g >= 9000,
		CASE WHEN g < 2500 THEN g END
	FROM generate_series(0, 9999) g, LATERAL (SELECT timestamp '2021-01-01' + g * interval '14.4 min') t(at)
$$);
CREATE FUNCTION pruned(condition text, OUT scanned int, OUT rows int) LANGUAGE sql AS $$
	SELECT (node(query) -> 'Partitions Scanned')::int, same(query)
	FROM concat('SELECT id FROM @ WHERE ', condition) query
$$;

SELECT condition, pruned.* FROM unnest(ARRAY[
	'id = 4500', '4500 = id', 'id < 1000', '1000 >= id', 'id <> 5', 'id BETWEEN 1999 AND 2000',
	'id IN (5, 9500, 20000)', 'id NOT IN (5, NULL)', 'id > ALL (''{8999,10}'')', 'id = ANY (''{}'')',
	'id < 5 OR id > 9990', 'id < 5 OR id % 5000 = 0', 'NOT (id > 5 AND big > 0)', '(id > 5) IS NOT TRUE',
	'late IS NULL', 'late IS NOT NULL', 'late = 7', 'ok', 'NOT ok', 'id = (SELECT 42)',
	'id = 4500::int8', 'id < 5000000000', 'big < 3', 'id = 4500.0', 'id < 10.5::float8',
	'm = 45', 'm > 99.985', 'm < ''NaN''', 'm <= 1::float8', 'r < 1', 'r = ''NaN''',
	'd = ''2021-02-01''', 'd < timestamp ''2021-01-05 12:00''', 'ts >= date ''2021-04-05''',
	'tz < date ''2021-01-02''', 'ts < timestamptz ''2021-01-02''', 'ts::date = ''2021-01-15''',
	'date_trunc(''month'', tz) = ''2021-04-01''', 'extract(year FROM d) = 2020',
	'tz > now() - interval ''1 day''', 'ts > now() - interval ''1 day''',
	'v = ''k04500''', 'v IN (''k00001'', ''z'')', 'v LIKE ''k045%''', 'v NOT LIKE ''k0%''',
	'v LIKE ''%45''', 'starts_with(v, ''k09'')', 'v COLLATE "C" > ''k08999''',
	'icu = ''B1''', 'icu COLLATE "C" < ''a''', 'c = ''c3  ''', 'c LIKE ''c3%''',
	'u = ''00001194-0000-0000-0000-000000000000'''
]) condition, pruned(condition);
SELECT NOT has_icu() OR (scanned, rows) = (2, 2000) AS by_collation FROM pruned($$icu < 'b'$$);

-- Local time skips 02:00 to 03:00 on this day, so 02:30 comes after 03:00.
SET timezone = 'America/New_York';
CALL create_twins('id int, ts timestamp');
CALL each($$INSERT INTO @ VALUES (1, '2021-03-14 02:30'), (2, '2021-03-14 03:00')$$);
SELECT * FROM pruned($$ts > timestamptz '2021-03-14 03:15'$$);
SET timezone = 'UTC';

-- Parameters prune at each start, and runs of partitions are tested together.
CALL create_twins('id int');
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
SET flake.partition_rows = 10;
CALL each('INSERT INTO @ SELECT generate_series(0, 2999)');
SET plan_cache_mode = force_generic_plan;
PREPARE q(int8, int[]) AS SELECT id FROM f WHERE id > $1 OR id = ANY ($2);
SELECT arguments, node(format('EXECUTE q(%s)', arguments)) -> 'Partitions Scanned' AS scanned
FROM unnest(ARRAY['2989, NULL', 'NULL, ''{5,700,701}''', '-1, ''{}''']) arguments;
DEALLOCATE q;
SELECT same('SELECT n, (SELECT sum(id) FROM @ WHERE id BETWEEN n AND n + 15) FROM generate_series(0, 3100, 500) n');

-- A column that old partitions lack prunes by its default, which a rollback can change.
BEGIN;
CALL each('ALTER TABLE @ ADD added int DEFAULT 1');
SELECT * FROM pruned('added = 2');
ROLLBACK;
CALL each('ALTER TABLE @ ADD added int DEFAULT 2');
SELECT * FROM pruned('added = 2');

-- Blocks of one partition.
CALL create_twins('id int');
RESET flake.partition_rows;
CALL each('INSERT INTO @ SELECT generate_series(0, 20479)');
SELECT plan -> 'Blocks Scanned' AS scanned, plan -> 'Blocks Pruned by Min-Max' AS pruned, same(query)
FROM concat('SELECT id FROM @ WHERE id IN (5, 10000)') query, node(query) plan;

-- A comparison that drops more rows goes ahead of a call, but a call never ahead of what guards it.
CALL create_twins('id int, rare int, divisor int');
CALL each('INSERT INTO @ SELECT g, g % 50, sign(g % 40) FROM generate_series(0, 40959) g');
CREATE SEQUENCE seen;
CREATE FUNCTION counted(int) RETURNS bool STABLE COST 0.001 LANGUAGE plpgsql AS
	$$BEGIN RETURN nextval('seen') > 0; END$$;
SELECT count(*), currval('seen') BETWEEN 8192 AND 10000 AS moved FROM f WHERE counted(id) AND rare = 7;
SELECT same('SELECT id FROM @ WHERE divisor <> 0 AND id / divisor % 100 = 7 AND rare <> 3');

-- A volatile condition sees every row that it would see on heap.
CREATE SEQUENCE calls;
SELECT count(*) FROM f WHERE nextval('calls') > 0 AND id + 0 + 0 >= 0 AND id IN (1, 2, 3, 4, 5, 6, 7);
SELECT currval('calls');

DROP SCHEMA twins CASCADE;
