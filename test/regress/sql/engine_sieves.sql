-- A join's build side prunes the scans below its probe side.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/pruning.psql
\set ECHO all
CALL create_twins('id int, mixed int, sparse int8, wide int8, whole numeric, part numeric, r float8,
	name varchar(12), long text, label text, c char(8)');
CREATE TABLE f2 (LIKE f) USING flake;
CREATE TABLE h2 (LIKE h) USING heap;
CREATE FUNCTION keyed(id int, k int) RETURNS h LANGUAGE sql AS $$
	SELECT id, nullif(k, 7), k * 150 - 900000,
		CASE k WHEN 3 THEN -9223372036854775808 WHEN 4 THEN 9223372036854775807 ELSE k * 1000003000001 END,
		id, CASE k WHEN 5 THEN 'NaN' WHEN 6 THEN 1e30 ELSE round(k / 4.0, 2 + id % 2 * 20 * (id > 20000)::int) END,
		CASE k WHEN 5 THEN 'NaN' WHEN 0 THEN '-0' ELSE k / 4.0::float8 END,
		'n' || lpad(id::text, 5, '0'), repeat('x', 62) || lpad(id::text, 5, '0'), nullif('l' || k % 200, 'l9'), k::text
$$;
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
SET flake.partition_rows = 4096;
CALL each('INSERT INTO @ SELECT k.* FROM generate_series(0, 20479) g, keyed(g, g * 7919 % 20480) k');
CALL each('INSERT INTO @2 SELECT k.* FROM generate_series(0, 20479, 4) g, keyed(g, g / 4) k');
CALL each('DELETE FROM @ WHERE id % 1000 = 999');
ANALYZE h, h2;
CREATE FUNCTION joined(keys text, build text) RETURNS text
RETURN format('SELECT a.id, b.id FROM @ a JOIN (SELECT * FROM @2 WHERE %s) b USING (%s)', build, keys);

-- Five partitions of two blocks, by a range, a few values, or the gaps in a bitmap.
SELECT keys, build, pruned.* FROM (VALUES
	('id', 'id = 5000'), ('id', 'id IN (0, 20476)'), ('id', 'id < 2048 OR id > 16000'),
	('id', 'id < 0'), ('whole', 'id IN (0, 20476)'), ('name', 'id IN (0, 20476)'),
	('long', 'id IN (0, 20476)'), ('id, mixed', 'id < 2000'), ('mixed', 'id = 5000')
) v (keys, build), pruned(format(
	'SELECT id FROM @ WHERE (%s) IN (SELECT %1$s FROM h2 WHERE %s)', keys, build));

-- Every form of filter and kind of key drops the rows that do not match, or nearly all of them.
SELECT keys, build, always_same(query) AS rows, round(dropped(query), -3) AS dropped
FROM unnest(ARRAY['mixed', 'sparse', 'wide', 'part', 'r', 'label', 'c', 'mixed, c', 'mixed, r, c, wide, sparse']) keys,
	unnest(ARRAY['id < 60', 'id % 12 = 0']) build, joined(keys, build) query
WHERE (keys, build) <> ('label', 'id % 12 = 0') ORDER BY keys COLLATE "C", build COLLATE "C";
SET flake.debug_colliding_hashes = on;
SELECT same(joined('name', 'id IN (0, 9000, 20476)'));
RESET flake.debug_colliding_hashes;
SELECT always_same('SELECT a.id FROM @ a JOIN @2 b ON a.mixed = b.sparse + 900000 AND b.id < 90');

-- Processes pool many keys, or each one's few.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SELECT keys, every, same(query), dropped(query) > 10000 AS drops
FROM unnest(ARRAY['mixed', 'wide', 'c']) keys, unnest(ARRAY[7, 17, 500]) every,
	format('SELECT a.id, b.id FROM @ a JOIN (SELECT id, %s, max(r) FROM @ WHERE id %% %s = 0 GROUP BY 1, 2) b USING (%1$s)',
		keys, every) query;
SET max_parallel_workers_per_gather = 0;

-- A filter that drops little is switched off, and tried again later.
SELECT dropped(query) < 1500 AS mostly_off, same(query)
FROM concat('SELECT a.id FROM @ a WHERE a.mixed / 1 IS NOT NULL AND a.label IN (SELECT label FROM @2 WHERE id < 720)') query;

-- It goes through other operators, where that changes no row of use.
CREATE TABLE chosen USING heap AS SELECT 5000 AS id UNION ALL SELECT 5004;
ANALYZE chosen;
SELECT name, always_same(query) AS rows,
	coalesce((node(query) -> 'Partitions Pruned by Join Filter')::int, 0) AS pruned
FROM (VALUES
	('grouping', 'SELECT id, count(*) FROM @ GROUP BY id'),
	('distinct', 'SELECT DISTINCT id, label FROM @'),
	('window', 'SELECT id, rank() OVER (PARTITION BY id ORDER BY r) FROM @'),
	('whole window', 'SELECT id, rank() OVER (ORDER BY id) FROM @'),
	('union all', 'SELECT id, r FROM @ UNION ALL SELECT id, -r FROM @ OFFSET 0'),
	('except', 'SELECT id FROM @ EXCEPT SELECT id FROM @ WHERE id <> 5004'),
	('both sides', 'SELECT id, a.r, b.c FROM @ a JOIN @ b USING (id) OFFSET 0'),
	('limit', 'SELECT id FROM @ ORDER BY mixed, id LIMIT 15000'),
	('shared CTE', 'WITH w AS MATERIALIZED (SELECT id FROM @) SELECT id, (SELECT count(*) FROM w) FROM w')
) v (name, probe), format('SELECT * FROM (%s) p WHERE id IN (TABLE chosen)', probe) query;
SELECT always_same('SELECT * FROM (SELECT b.id, 1 / (b.id IS NOT NULL)::int
	FROM @2 a LEFT JOIN @ b USING (id) OFFSET 0) p WHERE id IN (TABLE chosen)');

-- A group that lost some of its rows to a filter never reaches an expression.
CREATE TABLE most USING heap AS SELECT 'l' || g AS label FROM generate_series(10, 185) g;
ANALYZE most;
SELECT always_same('SELECT * FROM (SELECT label, 1 / (count(*) / 90) FROM @ GROUP BY label) g JOIN most USING (label)');

-- Values that a grouping takes for equal are not told apart below it.
CALL create_icu_collation('caseless', 'und-u-ks-level2', is_deterministic => false);
SELECT same($$SELECT n FROM (SELECT k, count(*) n FROM (
		SELECT label COLLATE caseless k FROM @ UNION ALL SELECT upper(label) COLLATE caseless FROM @) u GROUP BY k) g
	JOIN (VALUES ('l1'), ('L2'), ('L1'), ('l2')) v (k) ON g.k COLLATE "C" = v.k$$) = 2 OR NOT has_icu() AS same;

-- Volatile conditions and targets see every row.
CREATE SEQUENCE calls;
SELECT count(*), currval('calls') FROM f WHERE nextval('calls') + id > 0 AND id IN (TABLE chosen);
SELECT count(n) FROM (SELECT id, nextval('calls') n FROM f) p JOIN chosen USING (id);
SELECT currval('calls');

-- Each execution has its own filter.
SELECT same('SELECT n, (SELECT count(a.r) FROM @ a JOIN @2 b USING (id) WHERE b.id BETWEEN n AND n + 40)
	FROM generate_series(-100, 21000, 3000) n');

DROP SCHEMA twins CASCADE;
