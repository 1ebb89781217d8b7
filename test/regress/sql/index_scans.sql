-- Every kind of index finds the same rows as a scan of heap, wherever the rows are.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/indexes.psql
\set ECHO all
CALL create_twins('id int, word text, tags int[], place point');
CREATE FUNCTION sample(first int, last int) RETURNS SETOF h LANGUAGE sql AS $$
	SELECT i, nullif('w' || i % 300, 'w0'), ARRAY[i % 7, 10 + i % 11], point(i % 101, i / 101)
	FROM generate_series(first, last) i
$$;
CREATE FUNCTION through_each_index() RETURNS int[] LANGUAGE sql AS $$
	SELECT ARRAY[
		same_indexed('SELECT * FROM @ WHERE id BETWEEN 2000 AND 2100'),
		same_indexed('SELECT * FROM @ WHERE id > 5990'),
		same_by('Index Only Scan', 'SELECT id FROM @ WHERE id > 5000 ORDER BY id DESC LIMIT 50'),
		same_indexed($q$SELECT * FROM @ WHERE word = 'w7'$q$),
		same_indexed($q$SELECT * FROM @ WHERE upper(word) = 'W8' AND id % 2 = 0$q$),
		same_by('Bitmap Heap Scan', $q$SELECT * FROM @ WHERE tags && '{3}'$q$),
		same_indexed($q$SELECT * FROM @ WHERE circle(place, 1) && circle '((50, 58), 4)'$q$),
		same_indexed($q$SELECT * FROM @ WHERE place << point '(2, 0)'$q$),
		same_by('BitmapOr', $q$SELECT * FROM @ WHERE id < 10 OR word = 'w9'$q$)]
$$;
SET flake.partition_rows = 2500;
CALL each('INSERT INTO @ SELECT * FROM sample(1, 6000)');
CALL each('INSERT INTO @ SELECT * FROM sample(6001, 6010)');
CREATE INDEX ON f (id);
CREATE INDEX ON f USING hash (word);
CREATE INDEX ON f (upper(word)) WHERE id % 2 = 0;
CREATE INDEX ON f USING gin (tags);
CREATE INDEX ON f USING gist (circle(place, 1));
CREATE INDEX ON f USING spgist (place);
SELECT through_each_index();

-- A transaction's own rows, buffered and written, and its own deletions.
BEGIN;
CALL each('INSERT INTO @ SELECT * FROM sample(6011, 9000)');
CALL each('DELETE FROM @ WHERE id % 5 = 0');
SAVEPOINT s;
CALL each('UPDATE @ SET id = id + 2000 WHERE id < 100');
SELECT through_each_index();
ROLLBACK TO s;
CALL each($$UPDATE @ SET word = 'w7' WHERE id % 97 = 0$$);
SELECT through_each_index();
COMMIT;
SELECT through_each_index();

BEGIN;
CALL each('INSERT INTO @ SELECT * FROM sample(1, 3000)');
ROLLBACK;
SELECT through_each_index();

-- Compaction moves rows and keeps their numbers.
RESET flake.partition_rows;
SELECT flake.compact('f') IS NOT NULL AS compacted;
SELECT through_each_index();
VACUUM f;
SELECT through_each_index();

-- Rescans, nearest neighbours, and a cursor that goes back.
SELECT same_indexed('SELECT i, (SELECT sum(id) FROM @ WHERE id BETWEEN i AND i + 300) FROM generate_series(1, 9000, 500) i');
SELECT same_by('Index Scan', 'SELECT i, (SELECT word FROM @ WHERE id > i ORDER BY id LIMIT 1) FROM generate_series(1, 9000, 500) i');
SELECT same_by('Bitmap Heap Scan', 'SELECT i, EXISTS (SELECT FROM @ WHERE id > i OFFSET 3) FROM generate_series(8980, 9000) i');
SELECT same_by('Index Scan', $$SELECT place <-> '(20.1, 20.2)' FROM @ ORDER BY 1 LIMIT 9$$);
BEGIN;
SET LOCAL enable_sort = off;
DECLARE back SCROLL CURSOR FOR SELECT id, word FROM f WHERE id > 5996 ORDER BY id;
FETCH 4 FROM back;
DELETE FROM f WHERE id = 5998;
FETCH BACKWARD 3 FROM back;
ROLLBACK;

-- Row numbers whose blocks would lie beyond the file's first segment, and a bitmap too large to be exact.
DROP FUNCTION sample;
CALL create_twins('id int');
CREATE INDEX ON f (id) WHERE id IS NOT NULL;
CALL each('INSERT INTO @ VALUES (0)');
SELECT flake.debug_skip_rows('f', 40000000);
INSERT INTO f SELECT CASE WHEN i % 200 = 0 THEN i END FROM generate_series(1, 400000) i;
INSERT INTO h SELECT generate_series(200, 400000, 200);
SELECT min(ctid) > '(131072, 0)' AS beyond FROM f WHERE id > 0;
SET effective_io_concurrency = 16;
SELECT same_indexed('SELECT * FROM @ WHERE id >= 0');
SET work_mem = '64kB';
SELECT same_indexed('SELECT * FROM @ WHERE id >= 0');
CREATE FUNCTION bitmap_node(query text) RETURNS jsonb LANGUAGE plpgsql
SET flake.engine = off SET enable_seqscan = off SET enable_indexscan = off AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
	RETURN plan->0->'Plan';
END $$;
SELECT (node->'Lossy Heap Blocks')::int > 0 AS lossy, (node->'Rows Removed by Index Recheck')::int > 0 AS rechecked
FROM bitmap_node('SELECT * FROM f WHERE id >= 0') node;
RESET work_mem;
SELECT flake.debug_skip_rows('h', 1);
SELECT flake.debug_skip_rows('f', 0);

-- The first query of a connection, which loads the library.
\c
SET flake.engine = off;
SET enable_seqscan = off;
SET enable_indexscan = off;
SET effective_io_concurrency = 16;
SELECT count(*), sum(id) FROM twins.f WHERE id >= 0;
SET client_min_messages = warning;

DROP SCHEMA twins CASCADE;
