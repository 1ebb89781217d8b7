-- VACUUM FULL, CLUSTER and ALTER TABLE on tables with changes and indexes.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/indexes.psql
\set ECHO all
CALL create_twins('id int PRIMARY KEY, gone int, word text, span int4range');
CALL each('CREATE INDEX @_word ON @ (lower(word) DESC, id)');
CALL each('CREATE INDEX @_span ON @ USING gist (span)');
CREATE PROCEDURE churn(first int) LANGUAGE plpgsql AS $$
BEGIN
	CALL each(format('INSERT INTO @ (id, word, span) SELECT i, md5(i::text), int4range(i %% 89, 100) FROM generate_series(%s, %1$s + 2999) i', first));
	CALL each('DELETE FROM @ WHERE id % 1000 = ' || first / 3000);
	CALL each('UPDATE @ SET word = upper(word) WHERE id % 500 = 250');
END $$;
CREATE FUNCTION agree() RETURNS int[] LANGUAGE sql AS $$
	SELECT ARRAY[same(), same_indexed('SELECT * FROM @ WHERE id % 2 = 0 AND id > 100'),
		same_indexed($q$SELECT * FROM @ WHERE lower(word) < '2'$q$),
		same_indexed($q$SELECT * FROM @ WHERE span && '[3, 4)'$q$)]
$$;
SET flake.partition_rows = 1000;
CALL churn(0);
CALL each($$ALTER TABLE @ DROP gone, ADD added text DEFAULT 'default'$$);
CALL each('INSERT INTO @ VALUES (-1)');
RESET flake.partition_rows;

VACUUM FULL f;
SELECT agree(), cardinality(partition_rows()) AS partitions, stray_catalog_rows();

-- A sort that spills, in the same order as on heap.
CALL churn(3000);
SET maintenance_work_mem = '1MB';
CALL each('CLUSTER @ USING @_word');
RESET maintenance_work_mem;
SELECT agree(), same('SELECT array_agg(id ORDER BY ctid) FROM @'), stray_catalog_rows();

-- An index that cannot sort is followed.
CALL churn(6000);
CALL each('INSERT INTO @ VALUES (-2)');
BEGIN;
SET LOCAL flake.engine = off;
SET LOCAL enable_seqscan = off;
CREATE TABLE index_order USING heap AS SELECT array(SELECT span FROM f) AS spans;
COMMIT;
CLUSTER f USING f_span;
SELECT agree(), spans = array(SELECT span FROM f ORDER BY ctid) AS ordered FROM index_order;

-- With the transaction's own changes, undone and done.
BEGIN;
CALL churn(9000);
SAVEPOINT s;
CALL each('CLUSTER @ USING @_pkey');
CALL each('DELETE FROM @ WHERE id > 10');
SELECT agree();
ROLLBACK TO s;
SELECT agree();
CALL each('CLUSTER @ USING @_pkey');
SELECT agree();
CALL churn(12000);
CLUSTER f USING f_span;
SELECT outcome('INSERT INTO @ VALUES (9003)'), outcome('INSERT INTO @ VALUES (12250)');
COMMIT;
SELECT agree(), stray_catalog_rows();

-- Other rewrites, and a move, between changes.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_flake_rewrites LOCATION '';
SET flake.retention = 0;
CREATE FUNCTION between_changes(command text) RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
	CALL each('UPDATE @ SET word = word WHERE id % 300 = 0');
	CALL each('DELETE FROM @ WHERE id = (SELECT max(id) FROM @)');
	CALL each(command);
	CALL each('DELETE FROM @ WHERE id = (SELECT max(id) FROM @)');
	RETURN agree();
END $$;
CALL each('DELETE FROM @ WHERE id > 2000');
SELECT between_changes('ALTER TABLE @ ALTER id TYPE bigint, ALTER added DROP DEFAULT, ALTER added TYPE int USING length(added)');
SELECT between_changes('ALTER TABLE @ ALTER word TYPE varchar');
SELECT between_changes('ALTER TABLE @ ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED UNIQUE');
SELECT between_changes('ALTER TABLE @ SET UNLOGGED');
SELECT between_changes('ALTER TABLE @ SET LOGGED');
SELECT between_changes('ALTER TABLE @ SET TABLESPACE regress_flake_rewrites');
SELECT between_changes('ALTER TABLE f SET ACCESS METHOD heap');
SELECT between_changes('ALTER TABLE f SET ACCESS METHOD flake');
VACUUM FULL f;
SELECT agree(), stray_catalog_rows(), (SELECT count(*) FROM flake.check_table('f')) AS problems;

-- Nothing left, and no columns.
CALL each('DELETE FROM @');
CLUSTER f USING f_pkey;
SELECT agree();
CALL create_twins('');
DROP TABLESPACE regress_flake_rewrites;
RESET flake.retention;
CALL each('INSERT INTO @ SELECT FROM generate_series(1, 3000)');
CALL each('DELETE FROM @ WHERE ctid IN (SELECT ctid FROM @ LIMIT 100)');
VACUUM FULL f;
SELECT same();

DROP SCHEMA twins CASCADE;
