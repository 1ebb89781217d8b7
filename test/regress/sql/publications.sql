-- Writes that subscribers would miss are refused.
CREATE TABLE t (a int PRIMARY KEY, b int) USING flake;
CREATE TABLE source (a int) USING heap;
INSERT INTO t VALUES (1, 1);
INSERT INTO source VALUES (1);

SET client_min_messages = error;
CREATE PUBLICATION everything FOR ALL TABLES;
INSERT INTO t VALUES (2);
\set VERBOSITY terse
COPY t (a) FROM stdin;
2
\.
UPDATE t SET b = 2;
DELETE FROM t;
MERGE INTO t USING source s ON t.a = s.a WHEN MATCHED THEN DELETE;

-- What changes no row is allowed.
UPDATE t SET b = 2 WHERE a = 0;
SELECT * FROM t FOR UPDATE;
ALTER TABLE t ALTER b TYPE bigint;
VACUUM FULL t;
SELECT flake.compact('t') >= 0 AS compacted;

-- The setting takes a privilege.
CREATE ROLE regress_flake_writer;
SET ROLE regress_flake_writer;
SET flake.allow_unpublished_writes = on;
RESET ROLE;
BEGIN;
SET LOCAL flake.allow_unpublished_writes = on;
INSERT INTO t VALUES (2), (3);
UPDATE t SET b = 2;
DELETE FROM t WHERE a = 3;
COMMIT;
DROP PUBLICATION everything;

-- Only the published actions are refused, also through a parent and later in a transaction.
CREATE TABLE whole (a int PRIMARY KEY, b bigint) PARTITION BY LIST (a);
ALTER TABLE whole ATTACH PARTITION t DEFAULT;
CREATE PUBLICATION through_parent FOR TABLE whole WITH (publish = 'insert');
INSERT INTO whole VALUES (3);
UPDATE whole SET b = 3;
DELETE FROM whole WHERE a = 2;
ALTER PUBLICATION through_parent SET (publish = 'update, truncate');
INSERT INTO whole VALUES (3);
INSERT INTO whole VALUES (3) ON CONFLICT (a) DO UPDATE SET b = 4;
BEGIN;
DELETE FROM whole WHERE a = 3;
ALTER PUBLICATION through_parent SET (publish = 'delete');
DELETE FROM whole;
ROLLBACK;
DROP PUBLICATION through_parent;

SELECT * FROM t ORDER BY a;

DROP TABLE whole, source;
DROP ROLE regress_flake_writer;
