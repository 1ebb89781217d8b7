-- What flake tables do not support is refused, whether or not a row would be affected.
CREATE TABLE t (a int, b int) USING flake;
CREATE TABLE parent (a int PRIMARY KEY) USING heap;
INSERT INTO parent VALUES (1);

-- Each of these is a connection's first statement, so the library may not be loaded yet.
\connect
UPDATE t SET a = 1 WHERE false;
\echo :SQLSTATE
\connect
CREATE INDEX CONCURRENTLY ON t (a);
\echo :SQLSTATE
SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass;

DELETE FROM t;
INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1;
SELECT * FROM t FOR UPDATE;
SELECT * FROM t TABLESAMPLE SYSTEM (50);
ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES parent;

\set VERBOSITY sqlstate
WITH gone AS (DELETE FROM t RETURNING a) SELECT 1;
WITH new AS (INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING) SELECT 1;
MERGE INTO t USING parent p ON t.a = p.a WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (1);
MERGE INTO t USING parent p ON t.a = p.a WHEN MATCHED THEN UPDATE SET b = 1;
SELECT * FROM parent, t FOR KEY SHARE;
ALTER TABLE t ADD UNIQUE (a);
ALTER TABLE t ADD EXCLUDE (a WITH =);
CREATE TABLE keyed (a int PRIMARY KEY) USING flake;
ALTER TABLE parent SET ACCESS METHOD flake;
CREATE TABLE child (a int REFERENCES parent) USING heap;
ALTER TABLE child SET ACCESS METHOD flake;
DROP TABLE child;

CREATE TABLE whole (a int, b int) PARTITION BY LIST (a);
ALTER TABLE whole ATTACH PARTITION t DEFAULT;
\connect
UPDATE whole SET b = 1;
SELECT * FROM whole FOR SHARE;
CREATE INDEX ON whole (a);
ALTER TABLE whole ADD FOREIGN KEY (a) REFERENCES parent;
ALTER TABLE whole DETACH PARTITION t;
\set VERBOSITY default

-- What only reads the table, or only inserts, is allowed.
MERGE INTO t USING parent p ON t.a = p.a WHEN NOT MATCHED THEN INSERT VALUES (p.a, 2);
SELECT * FROM parent JOIN t USING (a) FOR UPDATE OF parent;
UPDATE parent SET a = t.b FROM t WHERE t.a = parent.a RETURNING parent.a;

-- Subscribers would miss the rows. The catalog is never published.
SET client_min_messages = error;
CREATE PUBLICATION everything FOR ALL TABLES;
INSERT INTO t VALUES (2);
SELECT count(*) FROM pg_publication_tables WHERE schemaname = 'flake';
DROP PUBLICATION everything;
ALTER TABLE whole ATTACH PARTITION t DEFAULT;
CREATE PUBLICATION through_parent FOR TABLE whole;
\set VERBOSITY sqlstate
INSERT INTO whole VALUES (2);
\set VERBOSITY default
ALTER PUBLICATION through_parent SET (publish = 'truncate');
INSERT INTO whole VALUES (2);
DROP PUBLICATION through_parent;

-- A script that refreshes every materialized view must not empty the catalog.
REFRESH MATERIALIZED VIEW flake.partition_catalog WITH NO DATA;
ALTER EVENT TRIGGER flake_before_ddl DISABLE;
\set VERBOSITY terse
REFRESH MATERIALIZED VIEW flake.partition_catalog;
ALTER EVENT TRIGGER flake_before_ddl ENABLE ALWAYS;
\connect
SELECT * FROM t ORDER BY a;

DROP TABLE whole, parent;
