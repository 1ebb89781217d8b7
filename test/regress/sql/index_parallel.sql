-- Under Gather, workers share the scans of a small table, unless they would miss our own changes.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
CALL create_twins('id int PRIMARY KEY, word text');
SET flake.partition_rows = 500;
CALL each('INSERT INTO @ SELECT i, i FROM generate_series(1, 8000) i');
CALL each('DELETE FROM @ WHERE id % 7 = 0');
CALL each($$UPDATE @ SET word = 'inline' WHERE id % 1000 = 1$$);
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET min_parallel_index_scan_size = 0;
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SET flake.engine = auto;
ANALYZE f;
EXPLAIN (COSTS OFF) SELECT count(*), sum(id), max(word) FROM f;
SELECT count(*), sum(id), max(word) FROM f UNION ALL SELECT count(*), sum(id), max(word) FROM h;

SET enable_seqscan = off;
SET enable_indexscan = off;
EXPLAIN (COSTS OFF) SELECT count(*), max(word) FROM f WHERE id > 100;
SELECT count(*), max(word) FROM f WHERE id > 100;
RESET enable_indexscan;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT count(*), max(word) FROM f WHERE id > 100;
SELECT count(*), max(word) FROM f WHERE id > 100;
SELECT count(*), max(word) FROM h WHERE id > 100;
RESET enable_bitmapscan;
RESET enable_seqscan;

PREPARE total AS SELECT count(*), sum(id) FROM f;
EXECUTE total;
BEGIN;
DELETE FROM f WHERE id > 2;
INSERT INTO f VALUES (10);
EXECUTE total;
ROLLBACK;

DROP SCHEMA twins CASCADE;
