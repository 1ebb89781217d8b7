-- DDL, above all while rows are still buffered.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
CALL create_twins('a int, b text');
CALL each($$INSERT INTO @ SELECT i, 'old' FROM generate_series(1, 5) i$$);

BEGIN;
CALL each($$INSERT INTO @ VALUES (6, 'before add')$$);
CALL each('ALTER TABLE @ ADD c numeric DEFAULT 1.50, ADD d int');
CALL each($$INSERT INTO @ VALUES (7, 'before drop', 2, 2)$$);
CALL each('ALTER TABLE @ DROP b');
CALL each('INSERT INTO @ VALUES (8, 3, 3)');
CALL each('ALTER TABLE @ RENAME TO @_renamed');
CALL each('INSERT INTO @_renamed VALUES (9, 4, 4)');
CALL each('ALTER TABLE @_renamed RENAME TO @');
COMMIT;
SELECT same();

-- A column number comes back with another type, and a dropped column with its values.
BEGIN;
CALL each('INSERT INTO @ VALUES (10, 5, 5)');
SAVEPOINT s;
CALL each('ALTER TABLE @ ADD e text, DROP d');
CALL each($$INSERT INTO @ VALUES (-1, 0, 'gone')$$);
SELECT same();
ROLLBACK TO s;
CALL each('ALTER TABLE @ ADD e int DEFAULT 7');
CALL each('INSERT INTO @ VALUES (11, 6, 6, 6)');
COMMIT;
SELECT same();

-- Whatever replaces the file can be rolled back, with the rows that were waiting for the old one.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_flake_space LOCATION '';
CREATE PROCEDURE undo_then_do(command text) LANGUAGE plpgsql AS $$
BEGIN
	CALL each('INSERT INTO @ (a) VALUES (20)');
	BEGIN
		CALL each(command);
		CALL each('INSERT INTO @ (a) SELECT generate_series(-30, -1)');
		PERFORM same();
		RAISE division_by_zero;
	EXCEPTION WHEN division_by_zero THEN
		CALL each('INSERT INTO @ (a) VALUES (21)');
	END;
	PERFORM same();
	CALL each('INSERT INTO @ (a) VALUES (22)');
	CALL each(command);
	CALL each('INSERT INTO @ (a) VALUES (23)');
END $$;
CALL undo_then_do('ALTER TABLE @ SET TABLESPACE regress_flake_space');
SELECT same(), count(DISTINCT ctid) AS tids, stray_catalog_rows() FROM f;
CALL undo_then_do('ALTER TABLE @ ALTER e TYPE text USING e || ''!'', ALTER a TYPE bigint');
SELECT same(), stray_catalog_rows();
CALL undo_then_do('ALTER TABLE @ ADD g serial');
SELECT same(), stray_catalog_rows();
CALL undo_then_do('ALTER TABLE @ DROP g, SET UNLOGGED');
SELECT same(), stray_catalog_rows();
CALL undo_then_do('ALTER TABLE @ SET LOGGED');
SELECT same(), stray_catalog_rows();
CALL undo_then_do('ALTER TABLE @ SET TABLESPACE pg_default; TRUNCATE @');
SELECT same(), stray_catalog_rows();
CALL undo_then_do('TRUNCATE @; INSERT INTO @ (a) VALUES (1); TRUNCATE @');
SELECT same(), stray_catalog_rows();
DROP TABLESPACE regress_flake_space;

BEGIN;
CALL each('INSERT INTO @ (a) VALUES (30)');
SAVEPOINT s;
DROP TABLE f;
ROLLBACK TO s;
COMMIT;
SELECT same();

BEGIN;
INSERT INTO f (a) VALUES (31);
DROP TABLE f;
COMMIT;
SELECT stray_catalog_rows();

-- Constraints are checked against all rows.
CALL create_twins('a int, b int GENERATED ALWAYS AS (a * 2) STORED');
BEGIN;
INSERT INTO f VALUES (NULL);
ALTER TABLE f ALTER a SET NOT NULL;
ROLLBACK;

-- Changing the access method, both ways.
CALL each('INSERT INTO @ SELECT generate_series(1, 3000)');
BEGIN;
CALL each('INSERT INTO @ VALUES (0)');
ALTER TABLE f SET ACCESS METHOD heap;
COMMIT;
SELECT same(), partition_rows(), stray_catalog_rows();
CALL each('DELETE FROM @ WHERE a > 1000');
ALTER TABLE f SET ACCESS METHOD flake;
SELECT same(), partition_rows(), stray_catalog_rows();

-- VACUUM FULL keeps defaults that PostgreSQL forgets in a rewrite.
CALL each('INSERT INTO @ VALUES (-1)');
CALL each($$ALTER TABLE @ ADD c text DEFAULT 'added'$$);
VACUUM FULL f;
SELECT same(), stray_catalog_rows();

-- A rewrite gives the table a relfrozenxid, which VACUUM must advance.
ALTER TABLE f ALTER c TYPE varchar(10);
CALL each('INSERT INTO @ VALUES (-2)');
VACUUM FREEZE h;
VACUUM f;
SELECT f.reltuples, age(f.relfrozenxid) <= age(h.relfrozenxid) AS advanced
FROM pg_class f, pg_class h WHERE f.oid = 'f'::regclass AND h.oid = 'h'::regclass;

-- No columns at all.
CALL create_twins('');
CALL each('INSERT INTO @ SELECT FROM generate_series(1, 3000)');
CALL each('ALTER TABLE @ ADD a int DEFAULT 4');
SELECT same();

DROP SCHEMA twins CASCADE;
