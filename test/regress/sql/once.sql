-- flake.once(). Waits are in test/isolation/specs/once.spec, lost connections in test/tap/.
CREATE TABLE t (a int) USING flake;
CREATE TABLE log (a int) USING heap;
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse

-- True for its owner, however often it asks.
BEGIN;
SELECT flake.once('load'), flake.once('load');
INSERT INTO t VALUES (1);
SELECT flake.once('load');
COMMIT;
SELECT count(*) FROM flake.request_catalog WHERE request_id = 'load';

-- Then every kind of write is refused at once. That counts as one rejection.
SELECT guard_rejections AS rejections FROM flake.anchor_stats \gset
\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT flake.once('load');
INSERT INTO t VALUES (2);
\echo :SQLSTATE
UPDATE t SET a = 2;
DELETE FROM t;
MERGE INTO t USING (SELECT 2 AS a) s ON s.a = t.a WHEN NOT MATCHED THEN INSERT VALUES (s.a);
TRUNCATE t;
CREATE TABLE u USING flake AS SELECT 1 AS a;
COPY t FROM PROGRAM 'yes 2';
SELECT flake.once('another');
INSERT INTO t VALUES (2);
INSERT INTO log VALUES (1);
COMMIT;
\set ON_ERROR_ROLLBACK off
SELECT (TABLE t), (TABLE log), guard_rejections - :rejections FROM flake.anchor_stats;

-- A write that came first is refused at commit, or when it is prepared.
BEGIN;
INSERT INTO t VALUES (3);
SELECT flake.once('load');
COMMIT;
BEGIN;
INSERT INTO t VALUES (3);
SELECT flake.once('load');
PREPARE TRANSACTION 'flake_once';
INSERT INTO t SELECT 3 WHERE flake.once('load');
TABLE t;

-- A rollback to before the call lifts the refusal, and gives a request up. A release does neither.
BEGIN;
INSERT INTO t VALUES (4);
SAVEPOINT s;
SELECT flake.once('load'), flake.once('given up');
ROLLBACK TO s;
INSERT INTO t VALUES (5);
SELECT flake.once('kept');
RELEASE s;
SELECT flake.once('kept');
COMMIT;
SELECT flake.once('given up'), flake.once('kept');
BEGIN;
SAVEPOINT s;
SELECT flake.once('load');
RELEASE s;
SAVEPOINT s;
SELECT flake.once('kept');
ROLLBACK TO s;
INSERT INTO t VALUES (6);
ROLLBACK;

-- Writes that were rolled back are none.
BEGIN;
SAVEPOINT s;
INSERT INTO t VALUES (6);
ROLLBACK TO s;
SELECT flake.once('load');
COMMIT;

BEGIN;
SELECT flake.once('rolled back');
ROLLBACK;
SELECT flake.once('rolled back');

-- The switch.
SELECT guard_rejections AS rejections FROM flake.anchor_stats \gset
SET flake.anchor_guard = dry_run;
BEGIN;
SELECT flake.once('load');
INSERT INTO t VALUES (7);
INSERT INTO t VALUES (8);
COMMIT;
SET flake.anchor_guard = off;
BEGIN;
SELECT flake.once('load');
INSERT INTO t VALUES (9);
COMMIT;
RESET flake.anchor_guard;
SELECT guard_rejections - :rejections FROM flake.anchor_stats;
SELECT array_agg(a ORDER BY a) FROM t;

-- Each role has its own ids, and cannot read the others'.
CREATE ROLE regress_flake_loader;
SET ROLE regress_flake_loader;
SELECT flake.once('load');
SELECT flake.once('load'), flake.once('Load');
TABLE flake.request_catalog;
RESET ROLE;
DROP ROLE regress_flake_loader;

-- More requests than the lock table has room for.
BEGIN;
SELECT count(*) FROM generate_series(1, 30000) n WHERE flake.once('row ' || n);
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
ROLLBACK;

SELECT flake.once(NULL);
SELECT flake.once('');
SELECT flake.once(repeat('é', 500) || 'x');
SELECT flake.once(repeat('é', 500));
SELECT flake.once(repeat('é', 500));
BEGIN READ ONLY;
SELECT flake.once('read only');
ROLLBACK;

DROP TABLE t, log;
