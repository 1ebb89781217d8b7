-- The engine finds the rows to change or lock, and reads what changes leave behind.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int, k int, s text');
ALTER TABLE f SET (autovacuum_enabled = off);
SET flake.partition_rows = 5000;
CALL each($$INSERT INTO @ SELECT g, nullif(g % 7, 0), 's' || g % 100 FROM generate_series(1, 20000) g$$);

-- Changes the twins alike, and tells how much of f the engine scanned for it.
CREATE FUNCTION change(command text, OUT partitions int, OUT blocks int, OUT rows_after int)
LANGUAGE plpgsql AS $$
DECLARE
	node jsonb := node(command);
BEGIN
	EXECUTE replace(command, '@', 'h');
	partitions := node -> 'Partitions Scanned';
	blocks := node -> 'Blocks Scanned';
	rows_after := same();
END $$;
CREATE SEQUENCE f_calls;
CREATE SEQUENCE h_calls;
SET flake.engine = require;
SELECT node('UPDATE @ SET k = 1 WHERE id < 0') -> 'Partitions Scanned' AS under_require;
SET flake.engine = force;
SELECT * FROM change('DELETE FROM @ WHERE id BETWEEN 100 AND 199');
SELECT * FROM change('UPDATE @ SET k = -k WHERE id > 19000 AND s LIKE ''s1%''');
SELECT * FROM change('UPDATE @ t SET s = length(t::text) WHERE id BETWEEN 6000 AND 6002');
SELECT * FROM change('UPDATE @ SET (k, s) = (SELECT id % 5, ''x'' || s) WHERE id BETWEEN 300 AND 399');
SELECT * FROM change('DELETE FROM @ WHERE id BETWEEN 7000 AND 7999 AND nextval(''@_calls'') % 3 = 0');
SELECT * FROM change('MERGE INTO @ t USING generate_series(19990, 20010) n ON id = n AND id > 15000
	WHEN MATCHED AND n % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET s = ''merged''
	WHEN NOT MATCHED THEN INSERT VALUES (n, 1, ''new'')');

-- A statement does not meet its own rows, also when they are written out meanwhile.
BEGIN;
SET LOCAL flake.partition_rows = 500;
CALL each($$INSERT INTO @ VALUES (20500, 1, 'buffered')$$);
CALL each('UPDATE @ SET id = id + 1 WHERE id > 17000');
CALL each('UPDATE @ t SET k = (SELECT count(*) FROM @ WHERE id > t.id) WHERE id > 19900');
SELECT same();
COMMIT;

-- Metadata does not answer for inline rows, nor with a bound that only hidden rows have.
CREATE TABLE queries USING heap AS SELECT * FROM unnest(ARRAY[
	'SELECT count(*), count(id) FROM @', 'SELECT count(k) FROM @', 'SELECT min(id), max(id) FROM @',
	'SELECT count(*), min(k) FROM @ WHERE id > 15000', 'SELECT id FROM @ ORDER BY id DESC LIMIT 3',
	'SELECT k, count(*), max(s) FROM @ GROUP BY k', 'SELECT * FROM @ WHERE s ~ ''[x-z]''']) query;
CALL each('DELETE FROM @ WHERE id IN (1, 5001, 10001) OR id % 10 = 5');
CALL each($$INSERT INTO @ VALUES (30000, NULL, 'y'), (30001, -99, 'z')$$);
SELECT query, same(query) FROM queries;
SELECT node('SELECT count(*), count(id) FROM @ WHERE id < 15000') -> 'Partitions Answered by Metadata' AS counted,
	node('SELECT min(id) FROM @ WHERE id < 15000') -> 'Partitions Answered by Metadata' AS bounded;
BEGIN;
CALL each('DELETE FROM @ WHERE k = (SELECT max(k) FROM @) OR id = (SELECT max(id) FROM @ WHERE id < 30000)');
SELECT same('SELECT min(k), max(k), min(id), max(id), count(*) FROM @ WHERE id < 30000'),
	node('SELECT max(k) FROM @ WHERE id < 30000') -> 'Partitions Answered by Metadata' AS bounded;
ROLLBACK;

-- No function fails for a hidden row.
CREATE FUNCTION fragile(int, int) RETURNS bool IMMUTABLE STRICT LANGUAGE plpgsql AS
	'BEGIN RETURN $2 / ($1 % 10 - 5) > 0; END';
CREATE OPERATOR ### (FUNCTION = fragile, LEFTARG = int, RIGHTARG = int);
SELECT same('SELECT id FROM @ WHERE id ### 3'), same('SELECT sum(1 / (id % 10 - 5)) FROM @ WHERE k > 2'),
	node('SELECT FROM @ WHERE k <> 2') #> '{Operators, -1, Rows}' AS scanned, same() AS visible;

-- System columns are those of the plain scan, also with gaps in the numbers and in workers.
CALL each('DELETE FROM @ WHERE id % 3 = 0');
SELECT flake.compact('f') IS NOT NULL AS compacted;
CALL each($$UPDATE @ SET s = 'z' WHERE id IN (2, 8002)$$);
SET flake.engine = off;
CREATE TABLE identities USING heap AS SELECT id, ctid AS tid, tableoid AS owner FROM f;
SET flake.engine = force;
CREATE VIEW known_rows AS
	SELECT count(*) FROM identities
	JOIN (SELECT id, ctid, tableoid, row(ctid, tableoid)::text AS pair FROM f ORDER BY id OFFSET 0) e USING (id)
	WHERE (tid, owner, row(tid, owner)::text) = (e.ctid, e.tableoid, pair);
SELECT count = same() AS all_known FROM known_rows;
SET parallel_setup_cost = 0;
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SELECT count = same() AS all_known FROM known_rows;
DROP VIEW known_rows;
SELECT count(same(query)) FROM queries;

-- Workers may find the rows for a change, but are gone before it writes.
CALL each('DELETE FROM @ WHERE id IN (SELECT min(id) FROM @ GROUP BY s)');
SELECT node('UPDATE @ SET k = 0 WHERE s ~ ''nothing''') -> 'Workers Launched' AS workers, same();
SET max_parallel_workers_per_gather = 0;

SELECT same('SELECT id FROM @ WHERE id < 500 ORDER BY id DESC LIMIT 5 FOR UPDATE'),
	node('SELECT FROM @ WHERE id = 40 FOR SHARE') IS NOT NULL AS in_engine;

-- WHERE CURRENT OF, in both directions, on demand, and with row locks.
CREATE PROCEDURE walk(query text, moves int[]) LANGUAGE plpgsql AS $$
DECLARE
	rows refcursor := 'rows';
	twin text;
	step int;
BEGIN
	FOREACH twin IN ARRAY ARRAY['f', 'h'] LOOP
		IF query LIKE '%FOR UPDATE' THEN
			OPEN rows FOR EXECUTE replace(query, '@', twin);
		ELSE
			OPEN rows SCROLL FOR EXECUTE replace(query, '@', twin);
		END IF;
		FOREACH step IN ARRAY moves LOOP
			MOVE RELATIVE step IN rows;
			EXECUTE format('UPDATE %I SET s = s || ''+'' WHERE CURRENT OF rows', twin);
		END LOOP;
		CLOSE rows;
	END LOOP;
END $$;
CALL create_twins('id int, s text');
CALL each($$INSERT INTO @ SELECT g, '' FROM generate_series(1, 9000) g$$);
CALL walk('SELECT id FROM @ WHERE id % 2 = 0', '{1, 3000, -1, -2000, 2500, 0}');
CALL walk('SELECT FROM @ WHERE id % 2 = 1 AND id < 100 AND random() < 2', '{2, 5, -3}');
CALL walk('SELECT s FROM @ WHERE id % 2 = 1 AND id > 100 ORDER BY id DESC FOR UPDATE', '{1, 7}');
SELECT same('SELECT * FROM @ WHERE s <> '''''), same();
\set VERBOSITY terse
CALL walk('SELECT id FROM @ ORDER BY id', '{1}');
CALL walk('SELECT count(*) FROM @', '{1}');

-- Partitions and children, with rows that move between them.
DROP TABLE f, h CASCADE;
CALL each('CREATE TABLE @ (id int, s text) PARTITION BY RANGE (id)');
CREATE TABLE f1 PARTITION OF f FOR VALUES FROM (0) TO (3000) USING flake;
CREATE TABLE f2 (s text, id int) USING flake;
ALTER TABLE f ATTACH PARTITION f2 DEFAULT;
CREATE TABLE h1 PARTITION OF h DEFAULT USING heap;
CALL each($$INSERT INTO @ SELECT g, '' FROM generate_series(1, 6000) g$$);
CALL walk('SELECT id FROM @', '{2999, 1, 1, -3}');
SELECT * FROM change('UPDATE @ SET id = 6001 - id WHERE id % 100 = 0');
SELECT * FROM change('DELETE FROM @ t USING generate_series(2990, 3010) n WHERE id = n RETURNING t');

DROP SCHEMA twins CASCADE;
