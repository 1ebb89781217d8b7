-- Building, rebuilding and checking indexes, and the kinds that are refused.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/indexes.psql
\set ECHO all
CREATE EXTENSION amcheck;
CREATE FUNCTION checked_indexes() RETURNS bigint LANGUAGE sql AS $$
	SELECT count(bt_index_check(indexrelid, true)::text || bt_index_parent_check(indexrelid, true)::text)
	FROM pg_index WHERE indrelid = to_regclass('f')
$$;
CALL create_twins('id int, gone int, word text');
SET flake.partition_rows = 3000;
CALL each('INSERT INTO @ SELECT i, i, md5(i::text) FROM generate_series(1, 10000) i');
CALL each($$ALTER TABLE @ DROP gone, ADD added text DEFAULT 'default'$$);
CALL each($$INSERT INTO @ VALUES (10001, repeat('long', 600), 'own'), (NULL, NULL, NULL)$$);
CALL each('DELETE FROM @ WHERE id % 10 = 0');

-- Dropped and added columns, included ones, and the whole row.
CREATE FUNCTION digest(f) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT md5($1::text)';
CREATE FUNCTION digest(h) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT md5($1::text)';
CREATE INDEX ON f (added) INCLUDE (word);
CREATE INDEX ON f (digest(f));
CREATE INDEX ON f ((1000 / (id % 10))) WHERE word < '8';
CREATE INDEX ON f ((1));
SELECT checked_indexes(), reltuples FROM pg_class WHERE oid = 'f'::regclass;
SELECT same_by('Index Only Scan', $$SELECT word FROM @ WHERE added = 'default'$$);
SELECT same_indexed($$SELECT * FROM @ WHERE digest(@) < '1'$$);
SELECT same_indexed($$SELECT * FROM @ WHERE 1000 / (id % 10) = 500 AND word < '8'$$);
SELECT outcome('CREATE INDEX ON @ ((1 / (id - 9999)))');

-- A unique index ignores deleted and rolled back rows.
DROP FUNCTION digest(f), digest(h) CASCADE;
CALL create_twins('id int, word text');
CALL each('INSERT INTO @ SELECT i % 5000, i FROM generate_series(1, 5002) i');
SELECT outcome('CREATE UNIQUE INDEX ON @ (id)');
BEGIN;
CALL each($$INSERT INTO @ VALUES (7, 'own'), (8, 'own')$$);
CALL each($$DELETE FROM @ WHERE word IN ('5001', '5002', '7')$$);
SELECT outcome('CREATE UNIQUE INDEX ON @ (id)');
CALL each($$DELETE FROM @ WHERE id = 8 AND word = 'own'$$);
SAVEPOINT s;
CALL each('INSERT INTO @ SELECT generate_series(1, 4000)');
ROLLBACK TO s;
SELECT outcome('CREATE UNIQUE INDEX ON @ (id)');
SELECT same_indexed('SELECT * FROM @ WHERE id < 10');
COMMIT;
SELECT checked_indexes(), same_indexed('SELECT * FROM @ WHERE id < 10');

-- CONCURRENTLY and REINDEX.
CREATE INDEX CONCURRENTLY by_word ON f (word);
CREATE UNIQUE INDEX CONCURRENTLY failed ON f ((id > 0 OR id = 0));
SELECT indisvalid FROM pg_index WHERE indexrelid = 'failed'::regclass;
DROP INDEX CONCURRENTLY failed;
CALL each($$UPDATE @ SET word = 'changed' WHERE id % 100 = 0$$);
REINDEX INDEX CONCURRENTLY by_word;
SELECT checked_indexes(), same_indexed($$SELECT * FROM @ WHERE word = 'changed'$$);
REINDEX TABLE f;
SELECT checked_indexes(), same_indexed($$SELECT * FROM @ WHERE word = 'changed'$$);

-- Parallel builds, also with changes that workers cannot see.
ALTER TABLE f SET (parallel_workers = 2);
SET max_parallel_maintenance_workers = 2;
SET flake.partition_rows = 500;
CALL each('INSERT INTO @ SELECT i, i FROM generate_series(5001, 30000) i');
CALL each($$INSERT INTO @ VALUES (-1, 'inline')$$);
CALL each('DELETE FROM @ WHERE id % 3 = 0');
REINDEX TABLE f;
SELECT checked_indexes(), same_indexed('SELECT * FROM @ WHERE id > -9');
REINDEX TABLE CONCURRENTLY f;
SELECT checked_indexes(), same_indexed('SELECT * FROM @ WHERE id > -9');
BEGIN;
CALL each('UPDATE @ SET word = NULL WHERE id % 1000 = 1');
REINDEX TABLE f;
COMMIT;
SELECT checked_indexes(), same_indexed('SELECT * FROM @ WHERE id > -9');
RESET flake.partition_rows;

-- Temporary and unlogged tables, and TRUNCATE.
CALL create_twins('id int PRIMARY KEY', 'UNLOGGED');
CALL each('INSERT INTO @ SELECT generate_series(1, 500)');
CALL each('TRUNCATE @; INSERT INTO @ SELECT generate_series(400, 600)');
SELECT checked_indexes(), same_indexed('SELECT * FROM @ WHERE id < 450');
CALL create_twins('id int PRIMARY KEY', 'TEMP');
CALL each('INSERT INTO @ SELECT generate_series(1, 500)');
CALL each('UPDATE @ SET id = -id WHERE id > 400; REINDEX TABLE @');
SELECT same_indexed('SELECT * FROM @ WHERE id < 10');

-- An index that stores TIDs works even if it is not built in.
CREATE EXTENSION bloom;
CALL create_twins('a int, b int');
CALL each('INSERT INTO @ SELECT i % 50, i % 7 FROM generate_series(1, 3000) i');
CREATE INDEX ON f USING bloom (a, b);
CALL each('UPDATE @ SET b = 3 WHERE b = 4');
SELECT same_by('Bitmap Heap Scan', 'SELECT * FROM @ WHERE a = 5 AND b = 3');

-- BRIN is refused by every way in, and leaves nothing behind.
CREATE INDEX ON f USING brin (a);
\set VERBOSITY sqlstate
CREATE INDEX CONCURRENTLY ON f USING brin (a);
SELECT count(*) FROM pg_index WHERE indrelid = 'f'::regclass;
CREATE INDEX ON h USING brin (a);
ALTER TABLE h SET ACCESS METHOD flake;
CREATE TABLE copied (LIKE h INCLUDING INDEXES) USING flake;
CREATE TABLE parent (a int, b int) PARTITION BY LIST (a);
ALTER TABLE parent ATTACH PARTITION f DEFAULT;
CREATE INDEX ON parent USING brin (a);
ALTER TABLE parent DETACH PARTITION f;
CREATE INDEX ON parent USING brin (a);
ALTER TABLE parent ATTACH PARTITION f DEFAULT;
CREATE TABLE child PARTITION OF parent DEFAULT USING flake;

DROP SCHEMA twins CASCADE;
