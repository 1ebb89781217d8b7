-- Workers start only if run-time filters leave enough of a table for them.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
SET flake.partition_rows = 2048;
CALL create_twins('day int, shuffled int, amount int');
CREATE TABLE f_days (day int, week int) USING flake;
CREATE TABLE h_days (day int, week int) USING heap;
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
CALL each('INSERT INTO @ SELECT i / 100, i * 7 % 800, i % 91 FROM generate_series(0, 79999) i');
CALL each('INSERT INTO @_days SELECT i, i / 7 FROM generate_series(0, 799) i');
SET flake.skew_handling = auto;
SET max_parallel_workers_per_gather = 1;
SET min_parallel_table_scan_size = 0;
SET parallel_setup_cost = 20;

-- With an unordered key, which prunes nothing, the estimate decides.
CREATE VIEW weeks (weeks, condition) AS VALUES
	('none', 'hashint4(week) = 0'), ('one', 'week / 1 = 30'), ('all', 'week / 1000 = 0');
SELECT shape, weeks, same(query) AS rows, plan -> 'Workers Launched' AS workers,
	plan -> 'Partitions Total' AS total, plan -> 'Partitions Scanned' AS scanned
FROM (VALUES
	('sum', 'SELECT sum(amount) FROM @ JOIN @_days USING (day) WHERE %s'),
	('sort', 'SELECT * FROM @ JOIN @_days USING (day) WHERE %s ORDER BY amount, day, shuffled LIMIT 5'),
	('two scans', 'SELECT week, count(*) FROM (SELECT day FROM @ WHERE amount > 0
		UNION ALL SELECT day FROM @ WHERE amount < 90) u JOIN @_days USING (day) WHERE %s GROUP BY 1'),
	('unordered key', 'SELECT sum(amount) FROM @ JOIN @_days d ON d.day = shuffled WHERE %s')
) shapes (shape, form), weeks, format(form, condition) query, node(query) plan
ORDER BY shape COLLATE "C", weeks COLLATE "C";

-- Two Top-Ns that find their rows at once, one that finds too few, and one on the unordered key.
SELECT tail, same(query) AS rows, node(query) -> 'Workers Launched' AS workers
FROM unnest(ARRAY['ORDER BY day DESC', 'WHERE amount > 5 ORDER BY day', 'WHERE amount = shuffled + 89 ORDER BY day',
	'ORDER BY shuffled DESC']) tail, format('SELECT * FROM @ %s, shuffled, day, amount LIMIT 5', tail) query;

-- Each execution decides for itself.
SELECT same('SELECT last, (SELECT sum(amount) FROM @ JOIN @_days USING (day) WHERE week <= last)
	FROM unnest(''{0,200,1,200}''::int[]) last');

DROP SCHEMA twins CASCADE;
