-- Detached statements: submit, wait, cancel and result. Faults are in test/tap/.
CREATE SCHEMA detached;
SET search_path = detached;
SET statement_timeout = '5min';
CREATE TABLE t (a int) USING flake;
\pset format unaligned
\pset tuples_only on

-- Submits a command, and tells how it has ended.
CREATE PROCEDURE run(command text, retries int = 3, INOUT outcome text = NULL) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := flake.submit(command, retries);
BEGIN
	COMMIT;
	PERFORM flake.wait(id);
	SELECT concat_ws(' | ', state, attempt, sqlstate, error) INTO outcome
	FROM flake.statements WHERE statement_id = id;
	IF outcome LIKE 'succeeded%' THEN
		outcome := concat_ws(' | ', outcome, (SELECT string_agg(r::text, ' ') FROM flake.result(id) r));
	END IF;
END $$;
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/await.psql
\set ECHO all

-- Its effect, its commit row and its record all have its id, and then its anchor is gone.
SELECT flake.submit('INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3)') AS id \gset
SELECT flake.wait(:id);
SELECT array_agg(a) FROM t;
SELECT c.statement_ids IS NULL, c.instance_id = s.instance_id, s.pid <> pg_backend_pid()
FROM flake.commit_catalog c, flake.statements s WHERE c.last_statement_id = :id AND s.statement_id = :id;
SET client_min_messages = warning; -- there is a notice without preloading
SELECT query, rows, error, elapsed > '0', queued > '0' FROM flake.query_history WHERE statement_id = :id;
RESET client_min_messages;
SELECT count(*) FROM flake.anchors WHERE statement_id = :id;

-- It starts at commit, and never after a rollback.
BEGIN;
SELECT flake.submit('INSERT INTO t VALUES (4)') AS id \gset
SAVEPOINT s;
SELECT flake.submit('INSERT INTO t VALUES (-1)') AS undone \gset
ROLLBACK TO s;
SELECT flake.wait(:id, '50 ms'), state FROM flake.anchors WHERE statement_id = :id;
\set VERBOSITY sqlstate
SELECT flake.wait(:id);
ROLLBACK TO s;
SELECT flake.result(:id);
ROLLBACK TO s;
COMMIT;
SELECT flake.wait(:id);
SELECT flake.wait(:undone);
\set VERBOSITY default
BEGIN;
SELECT flake.submit('INSERT INTO t VALUES (5)') AS id \gset
PREPARE TRANSACTION 'detached';
COMMIT PREPARED 'detached';
SELECT flake.wait(:id);
SELECT array_agg(a) FROM t;

-- Results
CALL run('SELECT a, a * 1.50 AS n, NULL AS z, ROW(1, ''x'') AS r FROM t WHERE a < 3 ORDER BY a');
CALL run('SELECT 1, 2, 3 AS "?column?_2"');
CALL run('SELECT FROM t WHERE a = 1');
CALL run('SELECT 1 AS first; UPDATE t SET a = a + 1 WHERE a = 5 RETURNING a');
CALL run('EXPLAIN (COSTS OFF) SELECT 1');
CALL run('');
SELECT flake.submit($$SET work_mem = 64; SELECT i, repeat(md5(i::text), CASE i WHEN 7 THEN 99999 ELSE 1 END) AS s
	FROM generate_series(1, 30000) i$$) AS id \gset
SELECT flake.wait(:id);
SELECT count(*), bool_and((r ->> 'i')::int = n), sum(length(r ->> 's')) FROM flake.result(:id) WITH ORDINALITY AS q (r, n);

-- The text means what it meant to the connection.
SET timezone = 'Asia/Tokyo';
SET datestyle = 'ISO, DMY';
SET default_table_access_method = flake;
CALL run($$CREATE TABLE made AS SELECT timestamptz '01/02/2026' AS at; TABLE made$$);
SELECT rows FROM flake.tables WHERE relation = 'made'::regclass;
RESET default_table_access_method;
CALL run($$SELECT; ROLLBACK; TABLE made$$);
CALL run($$DO 'BEGIN ROLLBACK; INSERT INTO made VALUES (''03/04/2026''); END'$$);
TABLE made;

-- A failure is final, and leaves nothing.
TRUNCATE t;
CALL run('INSERT INTO t VALUES (1); SELECT 1 / 0');
CALL run('SELEC 1');
CALL run('COPY t FROM STDIN');
CALL run($$BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'x'$$);
CALL run('BEGIN; INSERT INTO t VALUES (1)');
CALL run('BEGIN; INSERT INTO t VALUES (1); ROLLBACK');
CALL run('SELECT flake.wait(statement_id) FROM flake.anchors WHERE pid = pg_backend_pid()');
CREATE TABLE keys (k int UNIQUE DEFERRABLE INITIALLY DEFERRED) USING flake;
CALL run('INSERT INTO keys VALUES (1), (1)');
SELECT count(*) FROM t;

-- A transient one is retried, each time by another instance.
CREATE SEQUENCE tries;
CREATE PROCEDURE fail(times int, code text, commits boolean = false) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO t VALUES (pg_backend_pid());
	IF commits THEN
		COMMIT;
	END IF;
	IF nextval('tries') <= times THEN
		RAISE 'try %', currval('tries') USING ERRCODE = code;
	END IF;
END $$;
SELECT transfers AS transfers_before FROM flake.anchor_stats \gset
CALL run($$CALL fail(2, '40001')$$);
SELECT count(*), (SELECT transfers - :transfers_before FROM flake.anchor_stats) FROM t;
SELECT count(*), min(error) FROM flake.query_history WHERE query LIKE 'CALL fail(2%';
CALL run($$CALL fail(99, '40P01')$$, 1);
CALL run($$CALL fail(99, '40P01')$$, 0);

-- A body may commit, and is then not run again.
TRUNCATE t;
CALL run($$CALL fail(99, '40001', true)$$);
CALL run($$CALL fail(0, '40001', true)$$);
CALL run('BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (1); SHOW transaction_isolation; COMMIT');
CALL run('INSERT INTO t VALUES (1); COMMIT; INSERT INTO t VALUES (1); SELECT 1 / 0');
CALL run('VACUUM ANALYZE t');
SELECT count(*) FROM t;

-- Cancelling: while it is queued, while it runs, and when it catches the cancellation.
TRUNCATE t;
BEGIN;
SELECT flake.submit('INSERT INTO t VALUES (1)') AS id \gset
SELECT flake.cancel(:id), flake.cancel(:id), flake.wait(:id);
COMMIT;
SELECT flake.wait(:id);
SELECT flake.submit('INSERT INTO t VALUES (2); SELECT pg_sleep(600)') AS id \gset
CALL await(format('(SELECT state FROM flake.statements WHERE statement_id = %s) = ''running''', :id));
SELECT a.kind, a.state, i.state FROM flake.anchors a JOIN flake.instances i USING (instance_id) WHERE statement_id = :id;
BEGIN;
SELECT flake.cancel(:id);
ROLLBACK;
SELECT flake.wait(:id, '0.2 s');
SELECT flake.cancel(:id);
SELECT flake.wait(:id), flake.cancel(:id);
SELECT flake.submit($$DO 'BEGIN INSERT INTO t VALUES (3);
	LOOP BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END; END LOOP; END'$$) AS id \gset
CALL await('EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = ''PgSleep'' AND query LIKE ''DO%'')');
SELECT flake.cancel(:id);
CALL await('NOT EXISTS (SELECT FROM flake.anchors WHERE kind = ''detached'')');
SELECT state, attempt, (SELECT count(*) FROM t) FROM flake.statements WHERE statement_id = :id;
CALL run('SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(600)');

-- Privileges. The role needs no LOGIN, and cannot become another.
CREATE ROLE regress_submitter;
CREATE ROLE regress_onlooker;
GRANT USAGE ON SCHEMA detached TO PUBLIC;
SET ROLE regress_submitter;
SELECT flake.submit('SELECT 1');
RESET ROLE;
GRANT flake_scheduler TO regress_submitter;
SELECT session_user AS superuser \gset
SET ROLE regress_submitter;
CALL run('RESET ROLE; RESET SESSION AUTHORIZATION; RESET ALL; SELECT current_user, session_user, current_setting(''is_superuser'')');
CALL run('INSERT INTO t VALUES (1)');
CALL run(format('SET ROLE %I', :'superuser')) \gset
SELECT split_part(:'outcome', '|', 3);
CALL run(format('SET SESSION AUTHORIZATION %I', :'superuser')) \gset
SELECT split_part(:'outcome', '|', 3);
CALL run('SET flake.anchor_guard = off');
SELECT flake.submit('SELECT ''secret''') AS id \gset
SELECT flake.wait(:id), (SELECT count(DISTINCT role) FROM flake.statements);
SET ROLE regress_onlooker;
\set VERBOSITY sqlstate
SELECT (SELECT count(*) FROM flake.statements), (SELECT count(*) FROM flake.query_history);
SELECT flake.wait(:id);
TABLE flake.result_catalog;
SELECT flake.debug_set_fault('started', 'crash');
SELECT flake.debug_set_clock(now());
RESET ROLE;
GRANT pg_read_all_stats TO regress_onlooker;
SET ROLE regress_onlooker;
SELECT flake.wait(statement_id), command FROM flake.statements WHERE statement_id = :id;
SELECT flake.result(:id);
SELECT flake.cancel(:id);
\set VERBOSITY default

-- Its role is dropped while it runs.
SET ROLE regress_submitter;
SELECT flake.submit('SELECT pg_sleep(600)') AS id \gset
RESET ROLE;
CALL await(format('(SELECT state FROM flake.statements WHERE statement_id = %s) = ''running''', :id));
DROP ROLE regress_submitter, regress_onlooker;
SELECT flake.wait(:id);
SELECT sqlstate, error FROM flake.statements WHERE statement_id = :id;

-- Bad input
SELECT flake.submit(NULL);
SELECT flake.submit('SELECT 1', -1);
SELECT flake.submit(repeat(' ', 64 * 1024 * 1024 + 1));
SELECT flake.wait(0);
SELECT flake.cancel(NULL);
SELECT flake.debug_set_fault('nowhere', 'error');
BEGIN READ ONLY;
SELECT flake.submit('SELECT 1');
ROLLBACK;

CALL await('NOT EXISTS (SELECT FROM flake.anchors WHERE kind = ''detached'')');
SET client_min_messages = warning;
DROP SCHEMA detached CASCADE;
