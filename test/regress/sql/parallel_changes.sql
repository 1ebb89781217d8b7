-- Gather's workers cannot see a transaction's unpublished changes, so no plan may give them a table.
CREATE TABLE t (a int PRIMARY KEY) USING flake;
CREATE TABLE source USING heap AS SELECT generate_series(1, 2000) AS a;
INSERT INTO t TABLE source;
ANALYZE t, source;
CREATE FUNCTION has(wanted int) RETURNS boolean STABLE PARALLEL SAFE LANGUAGE plpgsql
AS 'BEGIN RETURN EXISTS (SELECT FROM public.t WHERE a = wanted); END';

SET flake.engine = off;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET min_parallel_index_scan_size = 0;
SET parallel_leader_participation = off;
SET enable_seqscan = off;
PREPARE counts AS
SELECT (SELECT count(*) FROM t WHERE a > 0) AS by_index,
	   (SELECT count(*) FROM source JOIN t USING (a)) AS by_join,
	   (SELECT count(*) FROM source WHERE has(a)) AS by_function;
EXECUTE counts;

BEGIN;
DELETE FROM t WHERE a <= 500;
EXECUTE counts;
SAVEPOINT s;
UPDATE t SET a = a - 1500 WHERE a > 1900;
INSERT INTO t VALUES (1);
EXECUTE counts;
ROLLBACK TO s;
EXECUTE counts;
COMMIT;
EXECUTE counts;

-- An index build's workers can still reach it, and must not take the new rows' entries for dead.
ALTER FUNCTION has IMMUTABLE;
CREATE TABLE probes USING heap WITH (parallel_workers = 2, fillfactor = 10) AS
SELECT 3000 + i % 100 AS a FROM generate_series(1, 20000) i;
BEGIN;
INSERT INTO t SELECT generate_series(3000, 3099);
CREATE INDEX ON probes (has(a));
COMMIT;
SELECT count(*) FROM t WHERE a >= 3000;
DROP TABLE probes;

DROP FUNCTION has;
DROP TABLE t, source;
