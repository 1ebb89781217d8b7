-- The catalog guards itself, and holds small writes.
CREATE TABLE t (a int) USING flake;
INSERT INTO t VALUES (1), (2);

-- A script that refreshes every materialized view must not empty the catalog.
REFRESH MATERIALIZED VIEW flake.partition_catalog WITH NO DATA;
ALTER EVENT TRIGGER flake_before_ddl DISABLE;
\set VERBOSITY terse
REFRESH MATERIALIZED VIEW flake.partition_catalog;
ALTER EVENT TRIGGER flake_before_ddl ENABLE ALWAYS;
\set VERBOSITY default
\connect
SELECT * FROM t ORDER BY a;

-- A small write is one row in the catalog, and takes no page but the first.
INSERT INTO t VALUES (3);
UPDATE t SET a = 4 WHERE a = 1;
DELETE FROM t WHERE a < 4;
SELECT coalesce(inserted, 1) AS inserted, coalesce(deleted, 0) AS deleted, flags
FROM flake.commit_catalog JOIN flake.store_catalog USING (store_id)
WHERE relation = 't'::regclass ORDER BY stamp;
SELECT pg_relation_size('t') / current_setting('block_size')::int AS pages, array(TABLE t);

DROP TABLE t;
