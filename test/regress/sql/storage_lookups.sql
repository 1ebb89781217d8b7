-- Rows by number: through the lookup cache, a block at a time, and in TID ranges.
\set ECHO none
\i test/regress/twins.psql
\set ECHO all
SET flake.engine = off;
SET flake.lookup_cache_idle_time = 0;
SET jit = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_bitmapscan = off;

CREATE DOMAIN price AS numeric;
CALL create_twins('id int, gone text, rising bigint, runs int, cost price, ratio float4, real float8,
	few text, words text, padded text, key uuid, fixed text, nothing date');
ALTER TABLE f SET (autovacuum_enabled = off);
CREATE FUNCTION fill(least_id int, greatest_id int, more text = '') RETURNS text RETURN format($$
	INSERT INTO @ SELECT i, 'gone', i * 1000 + hashint4(i) %% 9, hashint4(i / 50),
		CASE WHEN i = 9000 THEN 'NaN' ELSE round(hashint4(i) / 7.0, i %% 3) END,
		nullif(i %% 100, 7) / 8.0, sqrt(i), nullif(i %% 6, 0) || ' of few',
		md5((i %% 37)::text) || md5((i %% 41)::text) || i, repeat('x', 300) || i,
		md5(i::text)::uuid, 'fixed', NULL %s
	FROM generate_series(%s, %s) i$$, more, least_id, greatest_id);

-- Pages and inline rows, from before and after the columns changed.
SET flake.partition_rows = 7000;
CALL each(fill(1, 12000));
CALL each(fill(12001, 12003));
CALL each('ALTER TABLE @ ADD added text DEFAULT ''default''');
CALL each(fill(12004, 12006, ', NULL'));
CALL each(fill(12007, 13000, ', i'));
CALL each('ALTER TABLE @ DROP gone');
CALL each('DELETE FROM @ WHERE id % 10 = 3');
CALL each('CREATE INDEX ON @ (id)');
SELECT rows, first_page IS NULL AS inline FROM flake.partitions WHERE relation = 'f'::regclass;
SET enable_seqscan = off;

CREATE FUNCTION looked_up(ids text, columns text = '*') RETURNS int RETURN same(format(
	'SELECT t.* FROM (%s) s (wanted), LATERAL (SELECT %s FROM @ WHERE id = wanted OFFSET 0) t', ids, columns));
CREATE FUNCTION scattered(count int) RETURNS text
RETURN format('SELECT i * 7919 %% 13000 FROM generate_series(1, %s) i UNION ALL SELECT generate_series(12000, 12007)', count);
CREATE VIEW cache AS
SELECT count(*) - 1 AS partitions, sum(total_bytes)::int / 1024 AS kb FROM pg_backend_memory_contexts
WHERE name IN ('flake lookup cache', 'flake cached partition');

-- Fetches that ascend like a scan leave little in the cache, also with two slots at work.
SELECT looked_up('SELECT generate_series(1, 12000, 3)');
SELECT same('SELECT * FROM @ a, LATERAL (SELECT * FROM @ b WHERE b.id = a.id + 5 OFFSET 0) b WHERE a.id < 11000');
SELECT partitions, kb < 1500 AS one_block FROM cache;

-- Scattered ones fill it, with more columns as more are asked for.
SELECT looked_up(scattered(300), 'runs');
SELECT partitions, kb < 2000 AS small FROM cache;
SELECT looked_up(scattered(3000));
SELECT partitions, kb > 4000 AS large FROM cache;

-- It keeps to its limit, whether a block fits or not.
SET flake.lookup_cache = '512kB';
SELECT looked_up(scattered(200));
SELECT kb <= 512 AS within_limit FROM cache;
SET flake.lookup_cache = 0;
SELECT looked_up(scattered(50));
SELECT partitions, kb < 16 AS empty FROM cache;
RESET flake.lookup_cache;

-- What is replaced again and again does not pile up in it, unless idle blocks are to be kept.
CREATE TABLE replaced (id int PRIMARY KEY, negated int) USING flake;
CREATE PROCEDURE replace_often() LANGUAGE plpgsql AS $$
BEGIN
	FOR round IN 1..12 LOOP
		TRUNCATE replaced;
		INSERT INTO replaced SELECT i, -i FROM generate_series(1, 500) i;
		COMMIT;
		PERFORM pg_sleep(0.002);
		ASSERT (SELECT negated FROM replaced WHERE id = round) = -round;
	END LOOP;
END $$;
CALL replace_often();
SELECT partitions FROM cache;
SET flake.lookup_cache_idle_time = '1ms';
CALL replace_often();
SELECT partitions <= 2 AS few FROM cache;
SET flake.lookup_cache_idle_time = 0;

-- A row outlives its block in the cache.
CREATE FUNCTION evict() RETURNS int LANGUAGE plpgsql SET flake.lookup_cache = 0 AS $$
BEGIN
	RETURN (SELECT length(words) FROM f WHERE id = 1);
END $$;
SELECT same('SELECT CASE WHEN length(few) + evict() > 0 THEN words || padded END FROM @ WHERE id IN (5, 2050, 9001)');

-- This transaction's rows, in memory and in pages. Those of a rollback are not seen again.
BEGIN;
CALL each('INSERT INTO @ (id, words, cost) VALUES (20000, ''buffered'', 1.50)');
SELECT looked_up('VALUES (20000)');
SET LOCAL flake.partition_rows = 100;
CALL each('INSERT INTO @ (id, words) SELECT i, ''first'' FROM generate_series(20001, 20250) i');
SELECT looked_up('VALUES (20001), (20150), (20250)');
ROLLBACK;
CALL each('INSERT INTO @ (id, words) SELECT i, ''other'' FROM generate_series(20001, 20250) i');
SELECT looked_up('VALUES (20000), (20001), (20150), (20250)');

-- A TID range has the rows that a filter lets through, from either end.
RESET enable_seqscan;
CREATE FUNCTION range_is_right(least_tid tid, greatest_tid tid) RETURNS bool
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
	backward SCROLL CURSOR FOR SELECT id FROM f WHERE ctid > least_tid AND ctid < greatest_tid;
	ids int[] := '{}';
	next_id int;
BEGIN
	OPEN backward;
	FETCH LAST FROM backward INTO next_id;
	WHILE FOUND LOOP
		ids := next_id || ids;
		FETCH PRIOR FROM backward INTO next_id;
	END LOOP;
	CLOSE backward;
	RETURN ids = array(SELECT id FROM f WHERE (ctid > least_tid AND ctid < greatest_tid) IS TRUE)
		AND array(SELECT (ctid, id) FROM f WHERE ctid >= least_tid AND ctid <= greatest_tid)
			= array(SELECT (ctid, id) FROM f WHERE (ctid >= least_tid AND ctid <= greatest_tid) IS TRUE);
END $$;
CREATE TABLE ends USING heap AS
SELECT ctid AS tid FROM f WHERE id IN (2049, 7000, 12002, 12005)
UNION ALL VALUES ('(0,0)'::tid), ('(7,300)'), ('(4294967295,65535)');
EXPLAIN (COSTS OFF) SELECT id FROM f WHERE ctid < '(1,1)';
SELECT count(*), bool_and(range_is_right(a.tid, b.tid)) FROM ends a, ends b;

-- Compaction leaves gaps between the numbers, and each row keeps its own.
CALL each('DELETE FROM @ WHERE id % 3 = 0 OR id BETWEEN 3000 AND 3200');
CREATE TABLE numbers USING heap AS SELECT ctid AS tid, id FROM f;
SELECT FROM flake.compact('f');
SELECT count(*) AS inline FROM flake.partitions WHERE relation = 'f'::regclass AND first_page IS NULL;
SELECT array(SELECT (ctid, id) FROM f) = array(SELECT (tid, id) FROM numbers) AS same_numbers;
SELECT count(*), bool_and(range_is_right(a.tid, b.tid)) FROM ends a, ends b;
SET enable_seqscan = off;
SELECT looked_up(scattered(1000));
SELECT looked_up('SELECT generate_series(1, 13000, 2)');

DROP SCHEMA twins CASCADE;
