-- Tasks: definitions, graphs, retries and privileges. Schedules that fire are in test/tap/.
CREATE SCHEMA tasks;
SET search_path = tasks;
SET statement_timeout = '5min';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
SET TimeZone = 'UTC';
\pset format unaligned
\pset tuples_only on
CREATE TABLE log (what text) USING flake;

\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/await.psql
\set ECHO all
CREATE FUNCTION story(run bigint) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(concat_ws(' ', name, attempt, state, sqlstate, error, skipped_because), E'\n' ORDER BY name COLLATE "C", attempt)
	FROM flake.task_history WHERE run_id = run $$;
CREATE PROCEDURE settle() LANGUAGE sql AS $$
	CALL await('NOT EXISTS (SELECT FROM flake.tasks WHERE is_running)') $$;
-- Runs a graph to its end.
CREATE PROCEDURE run(root regproc, INOUT outcome text = NULL) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := flake.execute_task(root);
BEGIN
	COMMIT;
	CALL settle();
	outcome := story(id);
END $$;
CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT flake.' || query;
	RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
CREATE FUNCTION drain() RETURNS text LANGUAGE sql AS $$
	WITH taken AS (DELETE FROM log RETURNING what) SELECT string_agg(what, ' ' ORDER BY what COLLATE "C") FROM taken $$;

-- A task is a procedure, and suspended at first. The warning depends on preloading.
SELECT flake.create_task('nightly', $$INSERT INTO log VALUES ('it''s \ ; END')$$, '0 3 29 2 *', 'Asia/Tokyo',
	'true -- why not', retries => 2, suspend_after => 5, timeout => '1 day 1s');
SELECT * FROM flake.tasks;
SELECT prokind, proconfig[1] FROM pg_proc WHERE oid = 'nightly'::regproc;
SET client_min_messages = error;
SELECT flake.resume_task('nightly');
RESET client_min_messages;
SELECT state, next_run_at = flake.next_tick(schedule, timezone) FROM flake.tasks;
BEGIN;
SELECT flake.suspend_task('nightly');
SELECT state, next_run_at FROM flake.tasks;
ROLLBACK;
ALTER PROCEDURE nightly RENAME TO "Every night";
ALTER PROCEDURE "Every night" SET SCHEMA public;
SELECT task, name, state FROM flake.tasks;

-- CALL and a run both have the settings of its creation. Only the run has a history.
SET search_path = pg_catalog;
CALL public."Every night"();
SELECT flake.execute_task('public."Every night"') AS id \gset
SELECT flake.wait(:id);
SET search_path = tasks;
SELECT drain();
SELECT task, state, attempt, run_id = :id, statement_id = :id, scheduled_at <= started_at, started_at <= finished_at
FROM flake.task_history WHERE name LIKE 'public.%';
SELECT flake.create_task('PUBLIC . "Every night"', $$INSERT INTO log VALUES (current_setting('work_mem'))$$, replace => true);
SELECT state, schedule, retries FROM flake.tasks;
ALTER PROCEDURE public."Every night" SET work_mem = '77MB';
CALL run('public."Every night"');
SELECT drain();
DROP PROCEDURE public."Every night";
SELECT task, name, state FROM flake.task_history WHERE name LIKE 'public.%';

-- Bad definitions
CREATE FUNCTION plain() RETURNS int RETURN 1;
SELECT flake.create_task('a', $$INSERT INTO log VALUES ('a')$$);
SELECT refusal('create_task(' || arguments || ')') FROM unnest(ARRAY[
	$$NULL, 'SELECT'$$, $$'', 'SELECT'$$, $$'""', 'SELECT'$$, $$'x y', 'SELECT'$$, $$'x(); DROP TABLE log', 'SELECT'$$,
	$$'a.b.c.d', 'SELECT'$$, $$'nowhere.x', 'SELECT'$$, $$'pg_temp.x', 'SELECT'$$, $$'a', 'SELECT'$$,
	$$'plain', 'SELECT', replace => true$$, $$'x', NULL$$, $$'x', ' ; -- nothing'$$, $$'x', 'SELEKT'$$,
	$$'x', 'COPY log FROM STDIN'$$, $$'x', 'SELECT' || repeat(' ', 1048571)$$, $$'x', 'SELECT', '61 * * * *'$$,
	$$'x', 'SELECT', '0 s'$$, $$'x', 'SELECT', timezone => 'Mars/Olympus'$$, $$'x', 'SELECT', timezone => NULL$$,
	$$'x', 'SELECT', retries => -1$$, $$'x', 'SELECT', retries => 1001$$, $$'x', 'SELECT', retries => NULL$$,
	$$'x', 'SELECT', suspend_after => -1$$, $$'x', 'SELECT', timeout => '0'$$, $$'x', 'SELECT', timeout => '100000000 years'$$,
	$$'x', 'SELECT', after => '{nobody}'$$, $$'x', 'SELECT', after => '{NULL}'$$, $$'x', 'SELECT', after => '{plain}'$$,
	$$'x', 'SELECT', '1 hour', after => '{a}'$$, $$'x', 'SELECT', after => array_fill('a'::text, '{101}')$$]) arguments;
SELECT refusal(format($$create_task('x', 'SELECT', condition => %L)$$, condition)) FROM unnest(ARRAY[
	'', '1', 'true, true', 'true;', 'true); DROP TABLE log; SELECT (true', 'true) OR (false', 'true /*', 'true FROM log',
	'SELECT true', 'missing()', 'EXISTS (TABLE missing)', 'count(*) > 0', 'generate_series(1, 2) > 1', '$1']) condition;
SELECT flake.create_task('x', 'SELECT', condition => '1 > nothing');
SELECT flake.create_task('x', E'SELECT 1;\nSELECT FROM FROM');
SELECT refusal(query) FROM unnest(ARRAY['resume_task(NULL)', $$resume_task('a', NULL)$$, $$suspend_task('plain')$$, 'execute_task(1)']) query;
BEGIN READ ONLY;
SELECT refusal(query) FROM unnest(ARRAY[$$create_task('x', 'SELECT')$$, $$resume_task('a')$$, $$execute_task('a')$$]) query;
ROLLBACK;
SELECT flake.create_task('longest', 'SELECT' || repeat(' ', 1048570), condition => 'true' || repeat(' ', 1048572));
CALL run('longest');
DROP PROCEDURE longest;

-- A diamond. Its siblings each wait until both run, and the last task sees the work of all.
CREATE PROCEDURE meet() LANGUAGE sql AS $$
	CALL await($c$count(started_at) = 2 FROM flake.task_history WHERE name IN ('tasks.b', 'tasks.c')
		AND run_id = (SELECT run_id FROM flake.task_history WHERE state = 'running' LIMIT 1)$c$) $$;
SELECT flake.create_task('b', $$CALL meet(); INSERT INTO log VALUES ('b')$$, after => '{a}'),
	flake.create_task('c', $$CALL meet(); INSERT INTO log VALUES ('c')$$, after => '{a, tasks.a}'),
	flake.create_task('d', $$INSERT INTO log SELECT 'd' || count(*) FROM log$$, after => '{b, c}'),
	flake.create_task('other', 'SELECT');
SELECT task, after, root FROM flake.tasks ORDER BY name;
CALL run('a');
SELECT flake.resume_task('a', recursive => false);
SELECT array_agg(task) FROM flake.tasks WHERE state = 'started';
SELECT drain(), flake.resume_task('a');
CALL run('a');
SELECT drain();
SELECT refusal(query) FROM unnest(ARRAY[$$execute_task('b')$$,
	$$create_task('a', 'SELECT', after => '{d}', replace => true)$$,
	$$create_task('b', 'SELECT', after => '{b}', replace => true)$$,
	$$create_task('b', 'SELECT', after => '{other}', replace => true)$$,
	$$create_task('x', 'SELECT', after => '{d, other}')$$]) query;
\set VERBOSITY terse
DROP PROCEDURE b;

-- A condition that is false or null skips the task and its descendants, as does suspension.
SELECT flake.create_task('b', $$INSERT INTO log VALUES ('b')$$, condition => $$(SELECT what = 'go' FROM log WHERE what <> 'a')$$,
	after => '{a}', replace => true), flake.create_task('c', 'SELECT', after => '{a}', replace => true);
SELECT flake.resume_task('a');
CALL run('a');
SELECT drain();
INSERT INTO log VALUES ('go');
CALL run('a');
SELECT drain(), flake.suspend_task('c');
INSERT INTO log VALUES ('go');
CALL run('a');
SELECT drain();

-- A retry resumes at the task that failed. A child without retries has the root's.
CREATE SEQUENCE tries;
SET client_min_messages = warning;
SELECT flake.create_task('a', $$INSERT INTO log VALUES ('a')$$, retries => 1, suspend_after => 2, replace => true),
	flake.create_task('b', $$INSERT INTO log VALUES ('b'); SELECT 1 / (nextval('tries') / 2)$$, after => '{a}', replace => true);
SELECT flake.resume_task('a');
CALL run('a');
SELECT drain(), failures FROM flake.tasks WHERE task = 'a'::regproc;
SELECT max(started_at) - min(finished_at) >= '0.5 s' FROM flake.task_history
WHERE task = 'b'::regproc AND run_id IN (SELECT run_id FROM flake.task_history WHERE attempt = 2);

-- Failed runs in a row suspend the root. A success starts the count anew.
SELECT flake.create_task('a', 'SELECT', suspend_after => 2, replace => true), flake.resume_task('a'), setval('tries', 1, false);
CALL run('a');
SELECT state, failures FROM flake.tasks WHERE task = 'a'::regproc;
CALL run('a');
SELECT state, failures, setval('tries', 1, false) FROM flake.tasks WHERE task = 'a'::regproc;
CALL run('a');
SELECT state, failures, setval('tries', 1, false) FROM flake.tasks WHERE task = 'a'::regproc;
CALL run('a');
SELECT task, state, failures FROM flake.tasks WHERE root = 'a'::regproc ORDER BY name;
SELECT flake.resume_task('a');
SELECT state, failures, drain() FROM flake.tasks WHERE task = 'a'::regproc;
DROP PROCEDURE a, other CASCADE;
RESET client_min_messages;

-- What has committed is not run again. A timeout is a failure like any other.
SELECT flake.create_task('commits', $$INSERT INTO log VALUES ('once'); COMMIT; SELECT 1 / 0$$, retries => 3);
CALL run('commits');
SELECT drain();
CALL commits();
SELECT flake.create_task('slow', $$INSERT INTO log VALUES ('slow'); SELECT pg_sleep(600)$$, retries => 1, timeout => '10 ms');
CALL run('slow');
SELECT drain();

-- A task can commit after its condition, start another graph, and drop itself.
CREATE PROCEDURE stepwise() LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES ('step'); COMMIT; END $$;
SELECT flake.create_task('steps', 'CALL stepwise()', condition => 'NOT EXISTS (TABLE log)'),
	flake.create_task('single', $$SELECT flake.execute_task('steps'); DROP PROCEDURE single$$);
SELECT flake.wait(flake.execute_task('single'), '0');
CALL await($$state = 'succeeded' FROM flake.task_history WHERE name = 'tasks.steps'$$);
SELECT drain(), task, state FROM flake.task_history WHERE name = 'tasks.single';

-- Runs of one graph wait for each other. One that is cancelled is not retried, nor a failure.
SELECT flake.create_task('gated', $$SELECT pg_advisory_xact_lock_shared(34); INSERT INTO log VALUES ('gated')$$, retries => 3),
	pg_advisory_lock(34);
BEGIN;
SELECT flake.execute_task('gated') AS undone \gset
ROLLBACK;
SELECT flake.execute_task('gated') AS first, flake.execute_task('gated') AS second, flake.execute_task('gated') AS third,
	flake.execute_task('gated') AS fourth \gset
CALL await(format($$state = 'running' FROM flake.statements WHERE statement_id = %s$$, :first));
SELECT flake.cancel(:third), flake.wait(:second, '200 ms'), story(:undone);
SELECT refusal($$execute_task('gated') FROM generate_series(1, 100)$$);
SELECT pg_advisory_unlock(34), flake.wait(:fourth);
CALL settle();
SELECT state, started_at >= max(finished_at) OVER (ORDER BY scheduled_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
FROM flake.task_history WHERE task = 'gated'::regproc ORDER BY scheduled_at;
SELECT drain(), failures FROM flake.tasks WHERE task = 'gated'::regproc;

-- Dropping a task stops its runs, unless that is rolled back.
SELECT pg_advisory_lock(34), flake.execute_task('gated') AS first, flake.execute_task('gated') AS second \gset
CALL await(format($$state = 'running' FROM flake.statements WHERE statement_id = %s$$, :first));
BEGIN;
DROP PROCEDURE gated;
ROLLBACK;
SELECT story(:first);
DROP PROCEDURE gated;
SELECT pg_advisory_unlock(34), story(:first), story(:second);
CALL await('NOT EXISTS (TABLE flake.task_run_catalog) AND NOT EXISTS (SELECT FROM flake.anchors WHERE kind = ''task'')');
SELECT drain();
DROP PROCEDURE commits, slow, steps;

-- Privileges
CREATE ROLE regress_task_owner;
CREATE ROLE regress_task_other IN ROLE flake_scheduler;
GRANT USAGE ON SCHEMA tasks TO PUBLIC;
GRANT ALL ON log TO PUBLIC;
SET ROLE regress_task_owner;
SELECT refusal($$create_task('mine', 'SELECT')$$);
RESET ROLE;
GRANT CREATE ON SCHEMA tasks TO PUBLIC;
SET ROLE regress_task_owner;
SELECT flake.create_task('mine', 'RESET ROLE; RESET SESSION AUTHORIZATION; INSERT INTO log VALUES (current_user)');
SELECT refusal($$resume_task('mine')$$), refusal($$execute_task('mine')$$);
RESET ROLE;
SELECT refusal($$execute_task('mine')$$), refusal($$create_task('x', 'SELECT', after => '{mine}')$$);
GRANT flake_scheduler TO regress_task_owner;
CALL run('mine');
SELECT drain();
SELECT flake.create_task('mine', 'INSERT INTO log VALUES (current_user)', replace => true), flake.resume_task('mine');
SELECT owner, state FROM flake.tasks;
SET ROLE regress_task_other;
SELECT refusal(query) FROM unnest(ARRAY[$$resume_task('mine')$$, $$suspend_task('mine')$$, $$execute_task('mine')$$,
	$$create_task('mine', 'SELECT', replace => true)$$, $$create_task('x', 'SELECT', after => '{mine}')$$]) query;
SELECT (SELECT count(*) FROM flake.tasks), (SELECT count(*) FROM flake.list_tasks()), (SELECT count(*) FROM flake.task_history);
TABLE flake.task_catalog;
CALL mine();
SELECT drain();
RESET ROLE;
GRANT pg_read_all_stats TO regress_task_other;
SET ROLE regress_task_other;
SELECT name, (SELECT count(*) FROM flake.task_history h WHERE h.task = t.task) FROM flake.tasks t;
RESET ROLE;

-- A setting of the procedure gives its run no other role.
ALTER PROCEDURE mine SET role = regress_task_other;
CALL run('mine');
ALTER PROCEDURE mine RESET role;

-- A new owner suspends it, and the old one does not resume it.
ALTER PROCEDURE mine OWNER TO regress_task_other;
SELECT owner, state FROM flake.tasks;
ALTER PROCEDURE mine OWNER TO regress_task_owner;
SELECT owner, state FROM flake.tasks;

-- Procedures that are written by hand: a copy has its own state, and a stranger's child never runs.
SELECT flake.create_task('mine', 'SELECT', replace => true), flake.resume_task('mine');
SELECT replace(pg_get_functiondef('mine'::regproc), 'mine', 'copy') AS copy \gset
SET ROLE regress_task_owner;
:copy;
CREATE PROCEDURE computed() BEGIN ATOMIC
	SELECT flake.task('SELECT ' || plain(), NULL, 'UTC', NULL, ARRAY[]::regprocedure[], 0, 0, NULL, '1'); END;
CREATE PROCEDURE twofold() BEGIN ATOMIC
	SELECT flake.task('SELECT', NULL, 'UTC', NULL, ARRAY[]::regprocedure[], 0, 0, NULL, '1'); SELECT 1; END;
CREATE PROCEDURE untimely() BEGIN ATOMIC
	SELECT flake.task('SELECT', 'never', 'UTC', NULL, ARRAY[]::regprocedure[], 0, 0, NULL, '1'); END;
CREATE PROCEDURE mute() BEGIN ATOMIC
	SELECT flake.task(NULL, NULL, 'UTC', NULL, ARRAY[]::regprocedure[], 0, 0, NULL, '1'); END;
CREATE PROCEDURE adopted() BEGIN ATOMIC
	SELECT flake.task('SELECT', NULL, 'UTC', NULL, ARRAY['plain()'::regprocedure], 0, 0, NULL, '1'); END;
CREATE PROCEDURE circular() BEGIN ATOMIC END;
CREATE OR REPLACE PROCEDURE circular() BEGIN ATOMIC
	SELECT flake.task('SELECT', NULL, 'UTC', NULL, ARRAY['circular()'::regprocedure], 0, 0, NULL, '1'); END;
SELECT flake.create_task('spoiled', 'SELECT', after => '{mine}'), flake.create_task('sound', 'SELECT', after => '{mine}'),
	flake.resume_task('mine');
SELECT replace(pg_get_functiondef('spoiled'::regproc), 'suspend_after => 10', $$suspend_after => '-1'$$) AS spoil \gset
:spoil;
SET ROLE regress_task_other;
CREATE PROCEDURE stranger() BEGIN ATOMIC
	SELECT flake.task('SELECT', NULL, 'UTC', NULL, ARRAY['mine()'::regprocedure], 0, 0, NULL, '1'); END;
RESET ROLE;
SELECT task, state, problem FROM flake.tasks ORDER BY name COLLATE "C";
SELECT refusal(format('resume_task(%L)', name)) FROM flake.tasks WHERE problem IS NOT NULL ORDER BY name COLLATE "C";
CALL run('mine');
SELECT flake.create_task('computed', 'SELECT', replace => true);
CALL run('computed');

-- Dropping the owner, or giving away what it owns, ends its runs.
SET ROLE regress_task_owner;
SELECT flake.create_task('owned', 'SELECT pg_sleep(600)', timeout => NULL);
SELECT flake.execute_task('owned') AS id \gset
RESET ROLE;
CALL await(format($$state = 'running' FROM flake.statements WHERE statement_id = %s$$, :id));
REASSIGN OWNED BY regress_task_owner TO regress_task_other;
SELECT flake.wait(:id), story(:id);
SELECT count(*) FROM flake.tasks WHERE state = 'started';
SELECT flake.execute_task('owned') AS id \gset
CALL await(format($$state = 'running' FROM flake.statements WHERE statement_id = %s$$, :id));
DROP OWNED BY regress_task_owner, regress_task_other;
DROP ROLE regress_task_owner, regress_task_other;
SELECT flake.wait(:id), story(:id);
CALL await('NOT EXISTS (TABLE flake.task_run_catalog) AND NOT EXISTS (SELECT FROM flake.anchors WHERE kind = ''task'')');
SELECT count(*) FROM flake.task_catalog;

SET client_min_messages = warning;
DROP SCHEMA tasks CASCADE;
