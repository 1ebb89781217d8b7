-- The setting flake.retention and flake.purge(). test/tap has what depends on time or on workers.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all

CREATE VIEW past AS
SELECT relation, time_travel_bytes > 0 AS has_past FROM flake.tables
WHERE relation::text IN ('f', 'part1', 'part2') ORDER BY relation::text;

SHOW flake.retention;
SET flake.retention = 90;
SET flake.retention = '12 hours';
SET flake.retention = 91;
SET flake.retention = '-1 second';
SET flake.retention = 'for ever';
RESET flake.retention;

-- A truncated file stays, unless there is no retention.
CALL create_twins('a int, b text');
CALL each('INSERT INTO @ SELECT i, md5(i::text) FROM generate_series(1, 1000) i');
SELECT active_bytes AS loaded FROM flake.tables WHERE relation = 'f'::regclass \gset
CALL each('TRUNCATE @');
SELECT sum(flake.purge(oid)) AS from_holders FROM pg_class WHERE relname LIKE 'holder\_%';
SELECT time_travel_bytes = :loaded AS is_kept FROM flake.tables WHERE relation = 'f'::regclass;
SELECT flake.purge('f') = :loaded AS is_counted;
TABLE past;
SELECT flake.purge('f'), stray_catalog_rows();
SET flake.retention = 0;
CALL each('INSERT INTO @ SELECT i, md5(i::text) FROM generate_series(1, 1000) i');
CALL each('TRUNCATE @');
TABLE past;
RESET flake.retention;

-- A purge mixes with whatever else its transaction does.
CALL each('INSERT INTO @ SELECT i, md5(i::text) FROM generate_series(1, 1000) i');
CALL each('DELETE FROM @ WHERE a = 1');
BEGIN;
CALL each('DELETE FROM @ WHERE a = 2');
SELECT flake.compact('f');
SELECT flake.purge('f') >= 0 AS once, flake.purge('f') >= 0 AS twice;
CALL each('INSERT INTO @ VALUES (0)');
COMMIT;
SELECT same(), same('SELECT * FROM @') = count(*) AS begins_now FROM flake.at(NULL::f, '0');
BEGIN;
SELECT flake.purge('f') >= 0 AS purged;
CALL each('TRUNCATE @');
COMMIT;
SELECT same(), stray_catalog_rows();
TABLE past;

CREATE TABLE parent (a int) PARTITION BY RANGE (a);
CREATE TABLE part1 PARTITION OF parent FOR VALUES FROM (0) TO (500) USING flake;
CREATE TABLE part2 PARTITION OF parent DEFAULT USING flake;
INSERT INTO parent SELECT generate_series(1, 1000);
TRUNCATE parent;
TABLE past;
SELECT flake.purge('parent') > 0 AS frees_bytes;
TABLE past;

-- ON COMMIT DROP would take a table along too late for its clone to keep the file.
CREATE TABLE source USING flake AS SELECT generate_series(1, 5000) AS a;
SELECT flake.clone_table('source', 'twins.sharer');
BEGIN;
CREATE TEMP TABLE brief (a int) ON COMMIT DROP;
CREATE TABLE dependent (a int) PARTITION BY LIST ((ROW(a)::brief IS NULL));
ALTER TABLE dependent ATTACH PARTITION source DEFAULT;
COMMIT;
SELECT sum(a) FROM sharer;
DROP TABLE source, sharer;

-- A move of the catalog that is rolled back leaves no entries in its indexes.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_flake_catalog LOCATION '';
CREATE TABLE lost USING flake AS SELECT 1 AS a;
CREATE TABLE outlived USING flake AS SELECT 2 AS a;
BEGIN;
ALTER MATERIALIZED VIEW flake.dropped_catalog SET TABLESPACE regress_flake_catalog;
DROP TABLE outlived;
ROLLBACK;
DROP TABLE lost;
SELECT flake.undrop_table('outlived');
DROP TABLESPACE regress_flake_catalog;
SELECT count(flake.purge(dropped_id => id)) FROM flake.dropped_tables
WHERE schema_name = 'twins' AND table_name IN ('source', 'sharer', 'lost') \g /dev/null

\set VERBOSITY sqlstate
SELECT flake.purge();
SELECT flake.purge('f', 1);
SELECT flake.purge('h');
SELECT flake.purge(dropped_id => 0);
BEGIN READ ONLY;
SELECT flake.purge('f');
ROLLBACK;
CREATE ROLE regress_flake_stranger;
GRANT USAGE ON SCHEMA twins TO regress_flake_stranger;
GRANT ALL ON f TO regress_flake_stranger;
SET ROLE regress_flake_stranger;
SELECT flake.purge('f');
SET flake.retention = 0;
RESET ROLE;
\set VERBOSITY default

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_stranger;
