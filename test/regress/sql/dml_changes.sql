-- UPDATE, DELETE, MERGE and ON CONFLICT, on rows in pages, in the catalog and in the buffer.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
SET flake.partition_rows = 1000;

-- Keys 1 to 2500 have pages and 3001 to 3010 are inline.
CREATE PROCEDURE fill(columns text) LANGUAGE plpgsql AS $$
BEGIN
	CALL create_twins(columns);
	CALL each($_$INSERT INTO @ SELECT i, 'row ' || i FROM generate_series(1, 2500) i$_$);
	COMMIT;
	CALL each($_$INSERT INTO @ SELECT i, 'small' FROM generate_series(3001, 3010) i$_$);
END $$;

CALL fill('a int, b text');
BEGIN;
CALL each($$INSERT INTO @ SELECT i, 'own' FROM generate_series(4001, 4010) i$$);
SELECT outcome($$UPDATE @ SET b = b || '!' WHERE a % 3 = 0$$), same();
SELECT outcome('DELETE FROM @ WHERE a % 5 = 0'), same();
SELECT outcome('UPDATE @ SET a = a + 10000'), same();
COMMIT;
SELECT same(), same('SELECT count(*), min(a), max(a) FROM @');
SELECT same('SELECT a FROM @ WHERE a % 7 = 0 FOR UPDATE'), same('SELECT b FROM @ FOR SHARE');
SELECT outcome('DELETE FROM @'), same(), same('SELECT count(*), min(a), max(a) FROM @');

-- A command changes a row once, however often a join offers it.
CALL fill('a int, b text');
SELECT outcome($$UPDATE @ SET b = 'once' FROM generate_series(1, 3) WHERE a IN (1, 3001)$$);
SELECT outcome('DELETE FROM @ USING generate_series(1, 3) WHERE a IN (2, 3002)');
SELECT outcome($$WITH gone AS (DELETE FROM @ WHERE a < 10 RETURNING a)
	UPDATE @ SET b = 'kept' WHERE a < 20 AND (SELECT count(*) FROM gone) > 0$$);
SELECT outcome($$WITH moved AS (DELETE FROM @ WHERE a > 2400 RETURNING *)
	INSERT INTO @ SELECT -a, b FROM moved$$);
SELECT outcome('MERGE INTO @ USING generate_series(1, 2) ON a = 20 WHEN MATCHED THEN DELETE');
SELECT outcome($$MERGE INTO @ USING generate_series(2390, 2410) i ON a = i
	WHEN MATCHED AND i % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET b = 'merged'
	WHEN NOT MATCHED THEN INSERT VALUES (i, 'new')$$), same();
UPDATE f SET b = upper(b) WHERE a IN (30, 2401) RETURNING *, tableoid::regclass;
DELETE FROM f WHERE a IN (30, 2401) RETURNING *;

-- A trigger that has changed a row before its command gets there.
CALL fill('a int, b text');
CREATE FUNCTION change_next() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('UPDATE %I SET b = NULL WHERE a = $1 + 1', TG_TABLE_NAME) USING OLD.a;
	RETURN coalesce(NEW, OLD);
END $$;
CALL each('CREATE TRIGGER next BEFORE UPDATE OR DELETE ON @ FOR EACH ROW WHEN (OLD.a = 1)
	EXECUTE FUNCTION change_next()');
SELECT outcome('UPDATE @ SET a = a WHERE a <= 2'), outcome('DELETE FROM @ WHERE a <= 2');
SELECT outcome('DELETE FROM @ WHERE a = 1'), same();

-- Savepoints bring rows back, and a cursor keeps the rows that it had.
CALL fill('a int PRIMARY KEY, b text');
BEGIN;
DECLARE early CURSOR FOR SELECT a, b FROM f WHERE a IN (1, 2, 3001) ORDER BY a;
CALL each('DELETE FROM @ WHERE a IN (1, 3001)');
SAVEPOINT undone;
CALL each($$UPDATE @ SET b = 'undone'$$);
CALL each('DELETE FROM @ WHERE a < 100');
ROLLBACK TO undone;
CALL each($$UPDATE @ SET b = 'done' WHERE a = 2$$);
FETCH ALL early;
SELECT same(), same('SELECT * FROM @ WHERE a = 3');
COMMIT;
SELECT same();

-- ON CONFLICT.
SELECT outcome('INSERT INTO @ SELECT generate_series(1, 5) ON CONFLICT DO NOTHING');
SELECT outcome('INSERT INTO @ VALUES (5000), (5000) ON CONFLICT DO NOTHING');
SELECT outcome($$INSERT INTO @ SELECT i, 'up' FROM generate_series(2499, 3003) i
	ON CONFLICT (a) DO UPDATE SET b = @.b || excluded.b WHERE @.a <> 2500$$);
SELECT outcome('INSERT INTO @ VALUES (6000), (6000) ON CONFLICT (a) DO UPDATE SET b = NULL');
SELECT outcome('INSERT INTO @ VALUES (7), (7) ON CONFLICT (a) DO UPDATE SET b = NULL'), same();

-- WHERE CURRENT OF follows the transaction's own updates, also those of a large statement.
BEGIN;
DECLARE current CURSOR FOR SELECT a FROM f WHERE a >= 2400 AND a <= 2402 FOR UPDATE;
FETCH current;
UPDATE f SET b = 'first' WHERE CURRENT OF current;
UPDATE f SET b = b || ', second' WHERE CURRENT OF current;
UPDATE f SET b = b || ', all';
SAVEPOINT undone;
UPDATE f SET b = 'undone' WHERE CURRENT OF current;
ROLLBACK TO undone;
DELETE FROM f WHERE CURRENT OF current RETURNING *;
DELETE FROM f WHERE CURRENT OF current RETURNING *;
ROLLBACK;

-- A move that is rolled back has used numbers, which the index still holds.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_flake_changes LOCATION '';
BEGIN;
ALTER TABLE f SET TABLESPACE regress_flake_changes;
INSERT INTO f SELECT generate_series(7001, 7010);
ROLLBACK;
CALL each('INSERT INTO @ SELECT generate_series(8001, 8010)');
SET enable_seqscan = off;
SELECT same('SELECT * FROM @ WHERE a = 7001'), outcome('INSERT INTO @ VALUES (7002)');
RESET enable_seqscan;
DROP TABLESPACE regress_flake_changes;

DROP SCHEMA twins CASCADE;
