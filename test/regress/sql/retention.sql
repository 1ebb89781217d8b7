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
