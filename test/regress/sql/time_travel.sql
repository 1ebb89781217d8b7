-- Every version of a table reads back as the heap copy that was taken of it.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/past.psql
\pset format unaligned
\pset tuples_only on
\set ECHO all
SET flake.partition_rows = 500;
INSERT INTO marks VALUES ('unborn', clock_timestamp()) RETURNING at AS unborn \gset
DELETE FROM marks;
CALL create_twins('k int PRIMARY KEY, v text, n numeric');
CALL mark('empty');
CALL each($$INSERT INTO @ SELECT i, 'v' || i % 7, i / 8.0 FROM generate_series(1, 1200) i$$);
CALL mark('loaded');
CALL each($$INSERT INTO @ VALUES (0, NULL, NULL)$$);
CALL mark('inline');
CALL each($$UPDATE @ SET v = 'changed' WHERE k % 10 = 0$$);
SELECT flake.last_statement_id() AS updating \gset
CALL mark('updated');
BEGIN;
CALL each('DELETE FROM @ WHERE k > 900');
CALL each($$INSERT INTO @ VALUES (2000, 'late', 1)$$);
COMMIT;
CALL mark('deleted');
SELECT all_marks(), version_list();

-- A statement stands for its transaction, and committed_at is the first moment of a version.
SELECT count(*) FROM flake.at(NULL::f, flake.before(:updating)) WHERE v = 'changed';
SELECT count(*) FROM flake.at(NULL::f, flake.after(:updating)) WHERE v = 'changed';
SELECT cardinality(statement_ids), :updating = ANY (statement_ids),
	(SELECT count(*) FROM flake.at(NULL::f, committed_at - interval '1 microsecond')),
	(SELECT count(*) FROM flake.at(NULL::f, flake.before(statement_ids[1]))),
	(SELECT count(*) FROM flake.at(NULL::f, committed_at))
FROM flake.versions('f');

-- Maintenance makes no version and loses none.
SELECT flake.compact('f') > 0;
VACUUM f;
CALL mark('compacted');
CALL alter_all('ADD d int DEFAULT 7, ADD e text');
CALL each($$INSERT INTO @ VALUES (2001, 'wide', 2, 8, 'e')$$);
CALL mark('wider');
VACUUM FULL f;
CALL alter_all('DROP n');
CALL each('DELETE FROM @ WHERE k < 100');
CALL mark('narrower');
CLUSTER f USING f_pkey;
BEGIN;
CALL each($$UPDATE @ SET e = 'before' WHERE k = 500$$);
CLUSTER f;
CALL each($$INSERT INTO @ VALUES (2002, 'after')$$);
SELECT same_at('loaded');
COMMIT;
CALL mark('clustered');
SELECT all_marks(), version_list(), workers_agree();
CALL forget_marks();

-- TRUNCATE, also twice in a transaction, under savepoints, and before COPY FREEZE
CALL create_twins('k int, v text');
CALL each($$INSERT INTO @ SELECT i, 'first' FROM generate_series(1, 700) i$$);
CALL mark('first');
CALL each('TRUNCATE @');
SELECT count(*) FROM flake.at(NULL::f, flake.before(flake.last_statement_id()));
CALL mark('truncated');
CALL each($$INSERT INTO @ SELECT i, 'second' FROM generate_series(1, 600) i$$);
CALL mark('second');
BEGIN;
CALL each($$INSERT INTO @ VALUES (1, 'never seen')$$);
CALL each('TRUNCATE @');
SELECT same_at('second');
COPY f FROM stdin (FREEZE);
1	frozen
2	frozen
\.
INSERT INTO h VALUES (1, 'frozen'), (2, 'frozen');
COMMIT;
CALL mark('frozen');
BEGIN;
SAVEPOINT s;
CALL each('TRUNCATE @');
ROLLBACK TO s;
CALL each($$INSERT INTO @ SELECT i, 'kept' FROM generate_series(1, 100) i$$);
COMMIT;
CALL mark('kept');
BEGIN;
CALL each('TRUNCATE @');
CALL each($$INSERT INTO @ SELECT i, 'lost' FROM generate_series(1, 600) i$$);
CALL each('TRUNCATE @');
CALL each($$INSERT INTO @ SELECT i, 'third' FROM generate_series(1, 200) i$$);
SAVEPOINT s;
CALL each('TRUNCATE @');
ROLLBACK TO s;
COMMIT;
CALL mark('third');
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_flake_travel LOCATION '';
ALTER TABLE f SET TABLESPACE regress_flake_travel;
CALL each('DELETE FROM @ WHERE k > 150');
CALL mark('moved');
BEGIN;
ALTER TABLE f SET TABLESPACE pg_default;
CALL each('TRUNCATE @');
SELECT same_at('moved');
COMMIT;
SELECT all_marks(), version_list(), workers_agree();

-- Workers load a table from its own past.
BEGIN;
SET LOCAL flake.engine = require;
SET LOCAL parallel_setup_cost = 0;
INSERT INTO f SELECT * FROM flake.at(NULL::f, marked('first'));
INSERT INTO h TABLE at_first;
SELECT same();
ROLLBACK;

-- The past has none of this transaction's changes.
BEGIN;
INSERT INTO f VALUES (1, 'mine');
SELECT count(*) FROM flake.at(NULL::f, clock_timestamp());
ROLLBACK;

-- A rewriting ALTER TABLE begins the history anew.
SET client_min_messages = notice;
ALTER TABLE f ALTER k TYPE bigint;
SET client_min_messages = warning;
SELECT error_of($$SELECT * FROM flake.at(NULL::f, marked('first'))$$);
SELECT count(*), version_list() FROM flake.at(NULL::f, now());
DROP TABLE f;
DROP TABLESPACE regress_flake_travel;

-- REFRESH
CREATE MATERIALIZED VIEW m USING flake AS SELECT * FROM at_first;
SELECT clock_timestamp() AS unrefreshed \gset
DELETE FROM at_first WHERE k > 10;
REFRESH MATERIALIZED VIEW m;
SELECT (SELECT count(*) FROM flake.at(NULL::m, :'unrefreshed')), count(*), version_list('m')
FROM flake.at(NULL::m, now());

-- Literals and casts
SELECT p::flake.point FROM unnest(ARRAY['2026-01-05 12:00+01', '2026-01-05', '-5 min', '-1h',
	'1 day ago', '-0.25 s', 'before 12', ' AFTER 13', 'infinity']) p;
SELECT timestamptz '2026-01-05 12:00+01'::flake.point, timestamp '2026-01-05 12:00'::flake.point,
	date '2026-01-05'::flake.point, interval '-90 s'::flake.point, flake.before(5), flake.after(5);
SELECT error_of(format('SELECT %L::flake.point', p))
FROM unnest(ARRAY['', 'soon', 'before', 'after 1 2', '2026-13-45']) p;

-- Points out of range, with the engine and without
CREATE TABLE f (k int) USING flake;
CREATE TEMP TABLE temporary (k int) USING flake;
CREATE UNLOGGED TABLE unlogged (k int) USING flake;
CREATE VIEW plain AS TABLE f;
SELECT call, string_agg(DISTINCT error_of(
	format('SELECT rows_of(%L, %L)', 'SELECT * FROM flake.at(' || call || ')', engine)), E'\n')
FROM unnest(ARRAY[$$NULL::f, marked('first')$$, $$NULL::f, '-2 days'$$, $$NULL::f, '+1 hour'$$,
	$$NULL::f, now() + '1 day'$$, $$NULL::f, '-infinity'$$, 'NULL::f, flake.before(0)',
	'NULL::f, NULL', 'NULL::temporary, now()', 'NULL::unlogged, now()', 'NULL::h, now()',
	'NULL::plain, now()', 'NULL::int, now()']) WITH ORDINALITY c(call, n),
	unnest('{off,force}'::text[]) engine
GROUP BY n, call ORDER BY n;
SELECT error_of(format('SELECT * FROM flake.versions(%L)', t))
FROM unnest('{f,h,plain,unlogged,0}'::text[]) t;
BEGIN;
CREATE TABLE young (k int) USING flake;
SELECT error_of('SELECT * FROM flake.at(NULL::young, now())'), version_list('young');
ROLLBACK;
SET flake.retention = 0;
SELECT error_of(format('SELECT * FROM flake.at(NULL::m, %L)', :'unrefreshed')), version_list('m');

DROP TABLE temporary;
DROP SCHEMA twins CASCADE;
