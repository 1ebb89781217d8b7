-- Streams on tables, and what moves their offsets.
CREATE SCHEMA stream_basics;
SET search_path = stream_basics;
CREATE TABLE t (k int, gone int, v text COLLATE "C") USING flake;
ALTER TABLE t DROP gone;
INSERT INTO t VALUES (1, 'one'), (2, 'two'), (3, 'three');
CREATE TABLE sink (k int) USING heap;
SELECT flake.create_stream('s', 't'), flake.create_stream('added', 't', append_only => true),
	flake.create_stream('initial', 't', show_initial_rows => true);
CREATE VIEW net AS SELECT k, v, metadata$action, metadata$isupdate FROM s ORDER BY 1, 3;
SELECT * FROM net;
SELECT flake.stream_has_data('s') AS s, flake.stream_has_data('initial') AS initial;

-- Net changes, and all inserted rows.
INSERT INTO t VALUES (4, 'four'), (5, 'five'), (6, 'six');
UPDATE t SET v = upper(v) WHERE k IN (1, 4);
UPDATE t SET v = v WHERE k = 3;
DELETE FROM t WHERE k IN (2, 5);
SELECT * FROM net;
SELECT count(*), count(DISTINCT metadata$row_id) AS ids FROM s;
SELECT k, v, metadata$action, metadata$isupdate FROM added ORDER BY 1;
SELECT k, v, metadata$action, metadata$isupdate FROM initial ORDER BY 1;
INSERT INTO sink SELECT k FROM initial;
(TABLE initial EXCEPT ALL TABLE s) UNION ALL (TABLE s EXCEPT ALL TABLE initial);

-- Scans read the rows unless the statement needs their ids.
CREATE FUNCTION by_scan(query text) RETURNS TABLE (is_scanned boolean, result bigint) LANGUAGE plpgsql AS $$
DECLARE
	plan json;
BEGIN
	EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
	EXECUTE query INTO result;
	RETURN QUERY SELECT plan::text NOT LIKE '%read_stream%', result;
END
$$;
CREATE VIEW all_added AS TABLE added;
SELECT b.*, query FROM unnest(ARRAY[
	'SELECT sum(k) FROM (TABLE all_added) x JOIN t USING (k)',
	'WITH a AS MATERIALIZED (TABLE added), b AS (TABLE a) SELECT sum(k) FROM a JOIN b USING (k)',
	'SELECT sum(k) FROM (TABLE added UNION ALL TABLE added) x',
	'SELECT count(metadata$row_id) FROM (TABLE added UNION ALL TABLE added) x',
	'SELECT count(*) FROM (SELECT metadata$row_id FROM added UNION SELECT NULL) x',
	'SELECT count(*) FROM (SELECT DISTINCT metadata$row_id FROM all_added) x',
	'SELECT count(*) FROM (TABLE added) x WHERE x IS NOT NULL',
	'SELECT count(*) FROM (all_added CROSS JOIN (SELECT 1) o) j WHERE j IS NOT NULL',
	'SELECT count(*) FROM all_added a NATURAL FULL JOIN all_added b',
	'SELECT count((SELECT metadata$row_id)) FROM all_added',
	'SELECT count(id) FROM all_added, LATERAL (SELECT metadata$row_id AS id) l',
	'WITH a AS (TABLE added) SELECT (SELECT count(metadata$row_id) FROM (TABLE a) x) FROM a']) query,
	by_scan(query) b;
DROP VIEW all_added;

-- A trigger or a rule on a stream gets its rows.
BEGIN;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''%'', OLD.v; RETURN NULL; END';
CREATE TRIGGER tell INSTEAD OF DELETE ON added FOR EACH ROW EXECUTE FUNCTION tell();
DELETE FROM added WHERE k = 4;
CREATE RULE tell AS ON DELETE TO added DO INSTEAD SELECT OLD.v;
DELETE FROM added WHERE k = 5;
ROLLBACK;

-- Maintenance does not show, and TRUNCATE does.
CREATE TEMP TABLE saved AS SELECT * FROM flake.changes(NULL::t, (SELECT offset_at FROM flake.streams WHERE stream = 's'::regclass));
SELECT flake.compact('t') >= 0 AS compacted;
VACUUM FULL t;
SELECT count(*) FROM s JOIN saved USING (metadata$row_id, metadata$action, metadata$isupdate) WHERE (data).v = v;
SELECT count(*) FROM s;
DROP TABLE saved;
TRUNCATE t;
INSERT INTO t VALUES (7, 'seven');
SELECT * FROM net;
SELECT k, v FROM added ORDER BY 1;
INSERT INTO sink SELECT k FROM s WHERE false;
VACUUM FULL t;
SELECT flake.stream_has_data('s'), count(*) FROM s;

-- A rewrite in the middle of a transaction's own changes.
CREATE INDEX t_k ON t (k);
SELECT flake.reset_stream('added');
BEGIN;
INSERT INTO t VALUES (8, 'eight'), (9, 'nine');
UPDATE t SET v = upper(v) WHERE k IN (7, 8);
CLUSTER t USING t_k;
INSERT INTO t VALUES (10, 'ten');
COMMIT;
SELECT * FROM net;
SELECT k, v FROM added ORDER BY 1;
BEGIN;
TRUNCATE t;
COPY t FROM STDIN (FREEZE);
11	eleven
\.
COMMIT;
SELECT k, v FROM added ORDER BY 1;
DROP INDEX t_k;

-- What consumes.
CREATE FUNCTION count_s() RETURNS bigint LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT count(*) FROM s); END';
CREATE FUNCTION inlined() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT k FROM s';
PREPARE load AS INSERT INTO sink SELECT k FROM s;
PREPARE fetching AS SELECT k FROM s;
CREATE TABLE cases (n serial, command text, consumes boolean) USING heap;
INSERT INTO cases (command) VALUES
	('SELECT * FROM s'), ('SELECT count_s()'), ('SELECT * FROM inlined()'),
	('EXPLAIN INSERT INTO sink SELECT k FROM s'), ('COPY (TABLE s) TO ''/dev/null'''),
	('CREATE TEMP TABLE made ON COMMIT DROP AS TABLE s WITH NO DATA'),
	('INSERT INTO sink SELECT 1 WHERE flake.stream_has_data(''s'')'),
	('DO $$BEGIN INSERT INTO sink SELECT k FROM s; RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END$$'),
	('INSERT INTO sink SELECT k FROM s'), ('INSERT INTO sink SELECT k FROM net WHERE false'),
	('UPDATE sink SET k = 0 WHERE false AND k = (SELECT max(k) FROM s)'), ('DELETE FROM sink USING s WHERE s.k = sink.k'),
	('MERGE INTO sink USING s ON s.k = sink.k WHEN MATCHED THEN DELETE'),
	('WITH c AS MATERIALIZED (TABLE s), i AS (INSERT INTO sink SELECT k FROM c) SELECT 1'),
	('CREATE TEMP TABLE made ON COMMIT DROP AS TABLE s'), ('EXPLAIN ANALYZE INSERT INTO sink SELECT k FROM s'),
	('CREATE TEMP TABLE made USING flake ON COMMIT DROP AS SELECT k FROM s'),
	('EXECUTE load'), ('EXECUTE load'), ('INSERT INTO sink SELECT count_s()'),
	('INSERT INTO sink SELECT * FROM inlined()'), ('INSERT INTO sink SELECT * FROM inlined() WHERE false'),
	('EXECUTE fetching'), ('CREATE TEMP TABLE made ON COMMIT DROP AS EXECUTE fetching WITH NO DATA'),
	('EXPLAIN ANALYZE CREATE TEMP TABLE made ON COMMIT DROP AS TABLE s WITH NO DATA'),
	('CREATE TEMP TABLE made ON COMMIT DROP AS EXECUTE fetching');
DO $$
DECLARE
	one record;
BEGIN
	FOR one IN SELECT * FROM cases ORDER BY n LOOP
		INSERT INTO t VALUES (100 + one.n);
		COMMIT;
		EXECUTE one.command;
		COMMIT;
		UPDATE cases SET consumes = NOT flake.stream_has_data('s') WHERE n = one.n;
	END LOOP;
END
$$;
SELECT consumes, left(command, 90) FROM cases ORDER BY n;

-- All statements of a transaction see the same rows, and its own changes show next time.
INSERT INTO t VALUES (12, 'twelve');
BEGIN;
SAVEPOINT a;
INSERT INTO t SELECT k + 1, 'derived' FROM s;
ROLLBACK TO a;
INSERT INTO t SELECT k + 2, 'derived' FROM s;
SELECT * FROM net;
SELECT flake.stream_has_data('s');
SAVEPOINT b;
SELECT flake.reset_stream('s');
SELECT * FROM net;
ROLLBACK TO b;
SELECT * FROM net;
COMMIT;
SELECT * FROM net;
BEGIN;
INSERT INTO sink SELECT k FROM s;
ROLLBACK;
BEGIN READ ONLY;
SELECT * FROM net;
COMMIT;

-- Points.
UPDATE t SET v = 'first' WHERE k = 12;
SELECT flake.last_statement_id() AS first \gset
UPDATE t SET v = 'second' WHERE k = 12;
SELECT (data).*, metadata$action, metadata$isupdate FROM flake.changes(NULL::t, flake.before(:first), flake.after(:first));
SELECT count(*) FROM flake.changes(NULL::t, flake.before(:first), append_only => true);
SELECT flake.reset_stream('s', flake.after(:first));
SELECT * FROM net;
SELECT flake.create_stream('"Then"', 't', show_initial_rows => true, at => flake.after(:first));
SELECT v FROM "Then" WHERE k = 12;
SELECT flake.reset_stream('s'), flake.reset_stream('added');
DELETE FROM t WHERE k = 14;
UPDATE t SET v = 'undone' WHERE k = 11;
SELECT flake.restore_table('t', flake.after(:first));
SELECT * FROM net;
SELECT count(*) FROM added;

-- Renames, added columns and rewrites.
ALTER TABLE t RENAME TO renamed;
ALTER TABLE renamed RENAME v TO w;
ALTER TABLE renamed ADD c int DEFAULT 5;
ALTER VIEW added RENAME TO appended;
SELECT * FROM net;
BEGIN ISOLATION LEVEL REPEATABLE READ;
INSERT INTO sink SELECT k FROM appended;
DROP VIEW appended;
SELECT flake.create_stream('appended', 'renamed', true);
COMMIT;
INSERT INTO renamed VALUES (15, 'wider');
SELECT k, w, c FROM appended;
ALTER TABLE renamed ADD r float8 DEFAULT random();
SELECT * FROM net;
SELECT stream, source, append_only, shows_initial_rows, stale, stale_reason FROM flake.streams ORDER BY stream::text COLLATE "C";
SELECT flake.stream_has_data('s');
SELECT flake.reset_stream('s');
SELECT * FROM net;

-- Without retention, a stream still keeps what it needs, and no longer than that.
SET flake.retention = 0;
BEGIN;
CREATE TABLE brief (k int) USING flake;
SELECT flake.create_stream('kept', 'brief');
SELECT count(*) FROM kept;
INSERT INTO brief SELECT generate_series(1, 1000);
COMMIT;
INSERT INTO sink SELECT k FROM kept WHERE false;
DELETE FROM brief WHERE k > 500;
VACUUM brief;
VACUUM brief;
TRUNCATE brief;
SELECT metadata$action, count(*), sum(k) FROM kept GROUP BY 1;
INSERT INTO sink SELECT k FROM kept WHERE false;
INSERT INTO brief VALUES (1);
SELECT flake.compact('brief') >= 0 AS compacted;
SELECT count(*) AS eras FROM flake.era_catalog WHERE history_id = 'brief'::regclass::oid::bigint;
SELECT k, metadata$action FROM kept;
DO 'BEGIN PERFORM flake.purge(''brief''); END';
SELECT k FROM kept;
SELECT flake.reset_stream('kept');
RESET flake.retention;

-- A purge spares a stream with nothing to show, unless its transaction has changes of its own.
CREATE TABLE erased (k int) PARTITION BY LIST ((k % 2));
CREATE TABLE erased_0 PARTITION OF erased FOR VALUES IN (0) USING flake;
CREATE TABLE erased_1 PARTITION OF erased FOR VALUES IN (1) USING flake;
SELECT flake.create_stream('spared', 'erased');
DO $$
DECLARE
	command text;
BEGIN
	FOREACH command IN ARRAY '{SELECT, "SELECT flake.purge(''erased'')", "SELECT flake.compact(''erased'')",
		INSERT INTO erased VALUES (1), DELETE FROM erased, TRUNCATE erased_1}'::text[] LOOP
		TRUNCATE erased;
		INSERT INTO erased SELECT generate_series(1, 1000);
		COMMIT;
		PERFORM flake.reset_stream('spared');
		DELETE FROM erased WHERE k > 900;
		COMMIT;
		INSERT INTO sink SELECT k FROM spared WHERE false;
		PERFORM flake.purge('erased_0');
		EXECUTE command;
		COMMIT;
		UPDATE erased SET k = k + 2000 WHERE k <= 2;
		COMMIT;
		RAISE NOTICE '%: %', command, (SELECT stale FROM flake.streams WHERE stream = 'spared'::regclass);
		CONTINUE WHEN command NOT LIKE 'SELECT%';
		RAISE NOTICE '%', array(SELECT k FROM spared WHERE metadata$isupdate ORDER BY k);
	END LOOP;
END
$$;

-- Bad input.
CREATE UNLOGGED TABLE unlogged (k int) USING flake;
SELECT flake.create_stream('x', 'sink');
SELECT flake.create_stream('x', 'unlogged');
SELECT flake.create_stream('x', 's');
SELECT flake.create_stream('s', 'brief');
SELECT flake.create_stream('a b', 'brief');
SELECT flake.create_stream('pg_temp.x', 'brief');
SELECT flake.create_stream('x', NULL);
CREATE TABLE landed USING flake AS TABLE kept WITH NO DATA;
SELECT flake.create_stream('x', 'landed');
SELECT flake.stream_has_data('net');
SELECT flake.reset_stream('brief');
SELECT * FROM flake.changes(1, '-0 s');
SELECT * FROM flake.changes(NULL::brief, NULL);
SELECT * FROM flake.stream_rows(1, true) AS x(k int);
SELECT * FROM flake.changes(NULL::brief, clock_timestamp(), now());
\set VERBOSITY terse
SELECT flake.create_stream('x', 'brief', at => '-1 hour');
SELECT * FROM flake.changes(NULL::brief, '-0 s', '1 hour');
INSERT INTO kept VALUES (1);
DROP TABLE brief;

-- A copy of a stream's view is not that stream.
SELECT 'CREATE VIEW copy AS ' || pg_get_viewdef('kept') AS command \gset
:command
\set VERBOSITY default
TABLE copy;

SET client_min_messages = warning;
DROP SCHEMA stream_basics CASCADE;
SELECT (SELECT count(*) FROM flake.stream_catalog) AS offsets, (SELECT count(*) FROM flake.stream_table_catalog) AS tables;
