-- TABLESAMPLE.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
CALL create_twins('id int, s text');
ALTER TABLE f SET (autovacuum_enabled = off);
SELECT same('SELECT * FROM @ TABLESAMPLE SYSTEM (100)'), same('SELECT * FROM @ TABLESAMPLE BERNOULLI (100)');

-- Paged, hidden and inline rows, with unused numbers between them.
SET flake.partition_rows = 7000;
CALL each($$INSERT INTO @ SELECT g, 's' || g FROM generate_series(1, 60000) g$$);
BEGIN;
INSERT INTO f SELECT generate_series(1, 5000);
ROLLBACK;
CALL each('DELETE FROM @ WHERE id % 3 = 0 OR id BETWEEN 20000 AND 30000');
CALL each($$INSERT INTO @ VALUES (60001, 'inline'), (60002, 'inline')$$);
CREATE TABLE samples USING heap AS
	SELECT format('SELECT id, s FROM @ TABLESAMPLE %s (%s) REPEATABLE (%s)', method, percent, seed) AS query,
		method, percent, seed
	FROM unnest(ARRAY['SYSTEM', 'BERNOULLI']) method, unnest(ARRAY[0, 30, 100]) percent, generate_series(1, 2) seed;
CREATE FUNCTION drawn(query text, OUT rows bigint, OUT strangers bigint, OUT digest bigint) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT count(*), count(*) - count(DISTINCT h.id), sum(hashint4(q.id))
					FROM (%s) q LEFT JOIN h USING (id, s)', replace(query, '@', 'f'))
	INTO rows, strangers, digest;
END $$;
CREATE TABLE first_draw USING heap AS SELECT * FROM samples, drawn(query);
SELECT method, percent, sum(strangers) AS strangers, count(DISTINCT digest) AS samples,
	bool_and(abs(100.0 * rows / (SELECT count(*) FROM h) - percent) <= percent % 100 / 3) AS right_size
FROM first_draw GROUP BY 1, 2 ORDER BY 1, 2;

-- Compaction moves rows, but not into or out of a sample.
SELECT flake.compact('f') IS NOT NULL AS compacted;
SELECT count(*) AS changed FROM first_draw WHERE digest IS DISTINCT FROM (drawn(query)).digest;

-- Rescans, and this transaction's own changes.
BEGIN;
CALL each($$UPDATE @ SET s = 'own' WHERE id < 10$$);
SELECT same('SELECT * FROM @ TABLESAMPLE SYSTEM (100)'),
	same('SELECT p, (SELECT count(s) FROM @ TABLESAMPLE BERNOULLI (p)) FROM unnest(ARRAY[100, 0, 100]) p');
COMMIT;

-- Methods that pick blocks out of order and stop early. A server may be built without them.
DO $$
BEGIN
	IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'tsm_system_rows') THEN
		CREATE EXTENSION tsm_system_rows;
		CREATE EXTENSION tsm_system_time;
		PERFORM same('SELECT count(DISTINCT id) FROM @ TABLESAMPLE system_rows (1000)'),
			same('SELECT sum(id) FROM @ TABLESAMPLE system_rows (100000)'),
			same('SELECT sum(id) FROM @ TABLESAMPLE system_time (1000000)');
	END IF;
END $$;

DROP SCHEMA twins CASCADE;
