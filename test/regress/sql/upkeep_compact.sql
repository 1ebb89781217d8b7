-- What flake.compact() does. Most tables are temporary, since no other process's snapshot can then
-- delay the reuse of their pages.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all

CREATE FUNCTION layout() RETURNS bigint[] LANGUAGE sql AS $$
	SELECT array_agg(rows ORDER BY rows DESC) FROM flake.partitions WHERE relation = to_regclass('f')
$$;
CREATE FUNCTION pages() RETURNS bigint LANGUAGE sql AS $$
	SELECT pg_relation_size(to_regclass('f')) / current_setting('block_size')::int
$$;
CREATE VIEW catalog_rows AS
SELECT (SELECT count(*) FROM flake.partition_catalog p WHERE p.store_id = s.store_id) AS partitions,
	(SELECT count(*) FROM flake.commit_catalog c WHERE c.store_id = s.store_id) AS commits
FROM flake.store_catalog s WHERE relation = to_regclass('f');
CREATE PROCEDURE load(first int, last int) LANGUAGE sql AS $$
	CALL each(format('INSERT INTO @ SELECT i, md5(i::text) FROM generate_series(%s, %s) i', first, last))
$$;

-- Nothing to gain: an empty table, and a fresh load.
CALL create_twins('a int PRIMARY KEY, b text', 'TEMPORARY');
SELECT flake.compact('f'), pages();
SET flake.partition_rows = 1000;
CALL load(1, 3000);
SELECT flake.compact('f');

-- Inline rows and small partitions are merged, and keep their ctid. Full partitions are left alone.
CALL load(3001, 3001);
CALL load(3002, 3200);
CALL load(3201, 3203);
CALL load(3204, 3500);
CREATE TEMPORARY TABLE places AS SELECT a, ctid AS place FROM f;
SELECT layout();
SELECT flake.compact('f');
SELECT layout(), same(), same('SELECT * FROM @ WHERE a = 3202');
SELECT count(*) FROM f JOIN places USING (a) WHERE f.ctid = place;

-- The next calls purge the catalog, move the new partition down and cut off the tail.
TABLE catalog_rows;
SELECT pages() AS grown \gset
SELECT flake.compact('f');
SELECT flake.compact('f');
SELECT flake.compact('f'), pages() < :grown AS shrank, same();
SELECT pages() - 1 - sum(pages) AS unused_pages FROM flake.partitions WHERE relation = 'f'::regclass;
TABLE catalog_rows;

-- A few dead rows only get a bitmap, many make a partition be rewritten, and all drop it.
CREATE TEMPORARY TABLE before AS SELECT partition FROM flake.partitions WHERE relation = 'f'::regclass;
CALL each('DELETE FROM @ WHERE a IN (5, 64, 65) OR a BETWEEN 1001 AND 1100 OR a BETWEEN 2001 AND 3000');
SELECT flake.compact('f');
SELECT rows, partition IN (TABLE before) AS is_same FROM flake.partitions
WHERE relation = 'f'::regclass ORDER BY rows;
SELECT same(), same('SELECT * FROM @ WHERE a = 64'), same('SELECT * FROM @ WHERE a = 66');

-- Rows of merged partitions can be changed, and their keys are still unique.
SELECT outcome('UPDATE @ SET b = ''changed'' WHERE a % 100 = 1');
SELECT outcome('INSERT INTO @ VALUES (3202)'), outcome('INSERT INTO @ VALUES (64)');
SELECT flake.compact('f') > 0 AS compacted, same();
SELECT * FROM flake.check_table('f');

-- It takes effect at commit, once, and leaves the transaction's own changes alone.
CALL create_twins('a int PRIMARY KEY, b text', 'TEMPORARY');
CALL load(1, 100);
CALL load(101, 200);
BEGIN;
SELECT flake.compact('f');
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT flake.compact('f');
ROLLBACK TO s;
COMMIT;
SELECT layout();
BEGIN;
CALL load(201, 300);
CALL each('DELETE FROM @ WHERE a IN (1, 201)');
SELECT flake.compact('f');
SELECT flake.compact('f'), layout(), same();
CALL each('UPDATE @ SET b = NULL WHERE a IN (2, 202)');
SELECT * FROM flake.check_table('f');
COMMIT;
SELECT layout(), same();

-- A cursor of the same transaction reads on, and its index is left alone.
BEGIN;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
DECLARE c CURSOR FOR SELECT a FROM f WHERE a > 0 ORDER BY a;
FETCH c;
SELECT flake.compact('f') > 0 AS compacted;
SELECT * FROM flake.check_table('f');
MOVE 296 c;
FETCH ALL c;
COMMIT;

-- It is forgotten if the table loses its store.
CALL load(301, 302);
BEGIN;
SELECT flake.compact('f') > 0 AS compacted;
CALL each('ALTER TABLE @ ALTER a TYPE bigint');
COMMIT;
SELECT same(), stray_catalog_rows();
CALL load(303, 304);
BEGIN;
SELECT flake.compact('f') > 0 AS compacted;
CALL each('TRUNCATE @');
CALL load(1, 1);
COMMIT;
SELECT same(), stray_catalog_rows();
BEGIN;
SELECT flake.compact('f');
DROP TABLE f;
COMMIT;
SELECT stray_catalog_rows();

-- Defaults of added columns are written out, and dropped columns are left out.
CALL create_twins('a int, b text', 'TEMPORARY');
CALL load(1, 100);
CALL load(101, 101);
CALL each('ALTER TABLE @ ADD c numeric DEFAULT 1.50, ADD d text DEFAULT ''old'', ADD e int, DROP b');
CALL each('ALTER TABLE @ ALTER d SET DEFAULT ''new''');
CALL each('INSERT INTO @ (a, c) VALUES (102, ''NaN'')');
SELECT flake.compact('f');
SELECT same(), array(SELECT column_name FROM flake.column_chunks WHERE relation = 'f'::regclass ORDER BY 1);

-- No columns.
CALL create_twins('', 'TEMPORARY');
CALL each('INSERT INTO @ DEFAULT VALUES');
CALL each('INSERT INTO @ SELECT FROM generate_series(1, 100)');
SELECT flake.compact('f');
SELECT layout(), same();

-- Partitions are not merged beyond the limit in bytes.
RESET flake.partition_rows;
CALL create_twins('a int, b text', 'TEMPORARY');
CALL each('INSERT INTO @ VALUES (1, repeat(repeat(''x'', 1000), 30000)), (2, ''dead'')');
CALL each('INSERT INTO @ VALUES (3, repeat(repeat(''y'', 1000), 30000))');
CALL each('DELETE FROM @ WHERE a = 2');
SELECT flake.compact('f');
SELECT layout(), same('SELECT a, md5(b) FROM @');

-- Tiers: a large partition joins only a neighbour of half its size.
SET flake.partition_rows = 1000;
CALL create_twins('a int, b text', 'TEMPORARY');
CALL load(1, 600);
CALL load(601, 700);
SELECT flake.compact('f');
CALL load(701, 900);
SELECT flake.compact('f');
SELECT layout(), same();
DROP TABLE f, h, places, before;

-- A partitioned table stands for its flake partitions. A materialized view is a table like any.
CREATE TABLE parent (a int) PARTITION BY RANGE (a);
CREATE TABLE on_heap PARTITION OF parent FOR VALUES FROM (0) TO (10) USING heap;
CREATE TABLE middle PARTITION OF parent DEFAULT PARTITION BY RANGE (a);
CREATE TABLE low PARTITION OF middle FOR VALUES FROM (10) TO (20) USING flake;
CREATE TABLE high PARTITION OF middle DEFAULT USING flake;
INSERT INTO parent SELECT generate_series(0, 29);
CREATE MATERIALIZED VIEW copied USING flake AS TABLE parent;
CREATE MATERIALIZED VIEW unpopulated USING flake AS TABLE parent WITH NO DATA;
SELECT flake.compact('parent'), flake.compact('unpopulated');
SELECT flake.compact('copied') >= 0 AS works, (SELECT sum(a) FROM parent), (SELECT sum(a) FROM copied);
SELECT * FROM flake.check_table('parent');

-- What is refused.
CREATE INDEX low_index ON low (a);
SELECT flake.compact('on_heap');
SELECT flake.compact('low_index');
SELECT * FROM flake.check_table('catalog_rows');
SELECT flake.compact(0);
SELECT flake.compact(NULL);
BEGIN READ ONLY;
SELECT * FROM flake.check_table('low');
SELECT flake.compact('low');
ROLLBACK;
CREATE MATERIALIZED VIEW compacting AS SELECT flake.compact('twins.low');
CREATE ROLE regress_flake_keeper;
GRANT USAGE ON SCHEMA twins TO regress_flake_keeper;
GRANT ALL ON low TO regress_flake_keeper;
ALTER TABLE high OWNER TO regress_flake_keeper;
SET ROLE regress_flake_keeper;
SELECT flake.compact('low');
SELECT * FROM flake.check_table('low');
INSERT INTO high VALUES (30);
SELECT flake.compact('high') > 0 AS compacted;
SELECT * FROM flake.check_table('high');
RESET ROLE;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_keeper;
