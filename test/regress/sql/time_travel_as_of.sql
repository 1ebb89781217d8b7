-- flake.as_of: all queries see the past, and nothing takes it for the present.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/past.psql
\pset format unaligned
\pset tuples_only on
\set ECHO all
CREATE TABLE f (k int PRIMARY KEY, v text) USING flake;
CREATE TABLE h (k int REFERENCES f) USING heap;
CREATE TABLE child (k int) USING flake;
CREATE UNLOGGED TABLE unlogged (k int) USING flake;
CREATE VIEW v AS SELECT count(*) FROM f;
CREATE MATERIALIZED VIEW m AS TABLE f;
CREATE FUNCTION counted() RETURNS bigint LANGUAGE plpgsql AS
	'BEGIN RETURN (SELECT count(*) FROM f); END';
INSERT INTO f VALUES (1, 'one'), (2, 'two'), (3, 'three');
INSERT INTO child VALUES (1);
SELECT clock_timestamp() AS past \gset
DELETE FROM f WHERE k < 3;
INSERT INTO f VALUES (4, 'four');
CREATE TABLE young (k int) USING flake;

-- Cached plans follow the setting, and a cursor keeps its own.
PREPARE lookup AS SELECT v FROM f WHERE k = 1;
EXECUTE lookup;
SELECT counted();
BEGIN;
DECLARE present CURSOR FOR TABLE f;
SET LOCAL flake.as_of = :'past';
DECLARE past CURSOR FOR TABLE f;
EXECUTE lookup;
SELECT counted();
FETCH ALL present;
SET LOCAL flake.as_of = '';
FETCH ALL past;
SET LOCAL flake.as_of = :'past';
SELECT counted();
ROLLBACK;
SELECT counted();

-- An SQL function's plans are outside the cache before 18. It gives the right rows or an error.
CREATE FUNCTION count_at(point text) RETURNS bigint LANGUAGE sql AS
	$$SELECT set_config('flake.as_of', point, true); SELECT count(*) FROM f$$;
CREATE FUNCTION is_never_wrong(outer_point text, point text, expected bigint) RETURNS boolean
LANGUAGE plpgsql SET flake.as_of = '' SET flake.engine = force AS $$
BEGIN
	PERFORM set_config('flake.as_of', outer_point, true);
	RETURN count_at(point) = expected;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
	RETURN outer_point <> point;
END $$;
SELECT is_never_wrong('', :'past', 3), is_never_wrong(:'past', '', 2),
	is_never_wrong(:'past', '0 s', 2), is_never_wrong(:'past', :'past', 3);

SET flake.as_of = :'past';
TABLE v;
COPY f TO stdout;
SELECT count(*) FROM f TABLESAMPLE bernoulli (100);
SELECT count(*) FROM flake.at(NULL::f, now());
SELECT error_of('TABLE young');

-- Tables without a past
SELECT count(*) FROM f, h;
SELECT count(*) FROM f, unlogged;
SELECT count(*) FROM h;
SELECT count(*) FROM f, pg_am WHERE amname = 'flake';
CREATE TEMP TABLE scratch USING flake AS TABLE f;
ALTER TABLE scratch ADD PRIMARY KEY (k);
DELETE FROM scratch WHERE k = 1;
TABLE scratch;
DROP TABLE scratch;

-- A foreign key is checked against the present.
INSERT INTO h VALUES (4);
SELECT error_of('INSERT INTO h SELECT min(k) FROM f');

SELECT error_of(command) FROM unnest(ARRAY[
	'INSERT INTO f VALUES (5)',
	'INSERT INTO unlogged VALUES (5)',
	'UPDATE f SET v = v WHERE false',
	'WITH d AS (DELETE FROM f RETURNING k) TABLE d',
	'MERGE INTO f USING child ON false WHEN NOT MATCHED THEN DO NOTHING',
	'TRUNCATE child',
	'SELECT * FROM f FOR KEY SHARE',
	'CREATE TABLE copied USING flake AS TABLE f',
	'SELECT flake.restore_table(''child'', now())',
	'ALTER TABLE child ADD FOREIGN KEY (k) REFERENCES f',
	'ALTER TABLE f SET ACCESS METHOD heap',
	'REFRESH MATERIALIZED VIEW m',
	'CREATE MATERIALIZED VIEW m2 AS TABLE f']) command;
\set VERBOSITY terse
COPY f FROM stdin;
5	five
\.

-- Maintenance works on the present.
CREATE UNIQUE INDEX f_v ON f (v);
VACUUM (ANALYZE) f;
VACUUM FULL f;
CLUSTER f USING f_v;
TABLE v;
RESET flake.as_of;
TABLE f;
SELECT reltuples FROM pg_class WHERE oid = 'f'::regclass;
SELECT * FROM flake.check_table('f');

-- Values
SET flake.as_of = 'soon';
SET flake.as_of = '2026-01-05 12:00+01';
SHOW flake.as_of;
SET flake.as_of = '-100 days';
SELECT error_of('TABLE f');
SET flake.as_of = '0 s';
TABLE v;
RESET flake.as_of;

DROP SCHEMA twins CASCADE;
