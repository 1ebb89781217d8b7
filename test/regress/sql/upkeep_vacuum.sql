-- What VACUUM does. test/tap has the same for permanent tables, where other processes' snapshots
-- could delay it.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all

CREATE FUNCTION unused_pages() RETURNS numeric LANGUAGE sql AS $$
	SELECT pg_relation_size(to_regclass('f')) / current_setting('block_size')::int - 1
		- coalesce(sum(pages), 0)
	FROM flake.partitions WHERE relation = to_regclass('f')
$$;
CREATE VIEW counts AS
SELECT relname, n_live_tup, n_dead_tup, vacuum_count FROM pg_stat_user_tables
WHERE relid = to_regclass('f');
CREATE VIEW index_rows AS
SELECT relname, reltuples FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE indrelid = to_regclass('f') ORDER BY 1;
CREATE PROCEDURE load(first int, last int) LANGUAGE sql AS $$
	CALL each(format('INSERT INTO @ SELECT i, md5(i::text), point(i, i), ARRAY[i]
		FROM generate_series(%s, %s) i', first, last))
$$;

SET flake.partition_rows = 1000;
CALL create_twins('a int PRIMARY KEY, b text, c point, d int[]', 'TEMPORARY');
CREATE INDEX f_hash ON f USING hash (b);
CREATE INDEX f_gist ON f USING gist (c);
CREATE INDEX f_spgist ON f USING spgist (c);
CREATE INDEX f_gin ON f USING gin (d);
CREATE INDEX f_partial ON f (a) WHERE a % 2 = 0;
VACUUM f;
CALL load(1, 4000);

-- One VACUUM gives back the space of dead rows, and removes their entries from every kind of index.
CALL each('DELETE FROM @ WHERE a % 10 > 1');
VACUUM f;
SELECT same(), partition_rows(), unused_pages();
TABLE counts;
TABLE index_rows;
SELECT * FROM flake.check_table('f');

-- The same for a load that was rolled back, whose keys are then free.
BEGIN;
CALL load(4001, 7000);
ROLLBACK;
SELECT unused_pages() > 0 AS has_garbage;
VACUUM f;
SELECT same(), unused_pages();
TABLE index_rows;

-- Without truncation the pages stay, and the next load takes them.
BEGIN;
CALL load(4001, 7000);
ROLLBACK;
VACUUM (TRUNCATE false) f;
SELECT unused_pages() > 0 AS stay;
SELECT pg_relation_size('f') AS size \gset
CALL load(4001, 6000);
SELECT same(), pg_relation_size('f') = :size AS reused;
ALTER TABLE f SET (vacuum_truncate = false);
VACUUM f;
SELECT flake.compact('f'), unused_pages() > 0 AS stay;
ALTER TABLE f RESET (vacuum_truncate);

-- Entries that INDEX_CLEANUP OFF has left lead nowhere, and go the next time.
DROP INDEX f_hash, f_gist, f_spgist, f_gin, f_partial;
CALL each('DELETE FROM @ WHERE a > 100');
VACUUM (INDEX_CLEANUP false) f;
SET enable_seqscan = off;
SELECT same('SELECT * FROM @ WHERE a BETWEEN 90 AND 5000');
RESET enable_seqscan;
TABLE index_rows;
VACUUM f;
TABLE index_rows;

-- Of a table without rows, only the first page is left.
ALTER TABLE f DROP CONSTRAINT f_pkey;
CALL each('DELETE FROM @');
VACUUM VERBOSE f;
SELECT same(), unused_pages(), (SELECT count(*) FROM flake.partition_catalog
	JOIN flake.store_catalog USING (store_id) WHERE relation = 'f'::regclass) AS catalog_rows;
CALL load(1, 100);
SELECT same();
DROP TABLE f, h;

-- A worker does the same for permanent and unlogged tables.
CALL create_twins('a int PRIMARY KEY, b text, c point, d int[]', 'UNLOGGED');
ALTER TABLE f SET (autovacuum_enabled = false);
CALL load(1, 2000);
CALL load(2001, 2001);
CALL each('DELETE FROM @ WHERE a % 4 <> 1');
VACUUM f;
SELECT same(), partition_rows();
CALL each('ALTER TABLE @ SET LOGGED');
CALL load(2002, 2002);
VACUUM ANALYZE f;
SELECT same(), partition_rows();
SELECT relname, n_live_tup FROM counts;
SELECT * FROM flake.check_table('f');

DROP SCHEMA twins CASCADE;
