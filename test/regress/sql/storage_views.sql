-- The views tables, partitions and column_chunks.
SET flake.skew_handling = auto;
SET DateStyle = ISO;
CREATE DOMAIN price AS numeric(6, 2);
CREATE TABLE t (id int, gone int, name text COLLATE "C", cost price, day date, ratio float4,
	key uuid, document jsonb) USING flake;
SELECT * FROM flake.tables WHERE relation = 't'::regclass;

SET flake.partition_rows = 100;
INSERT INTO t
SELECT i, 0, CASE WHEN i > 100 THEN 'x' || repeat('é', 40) ELSE 'name ' || i END, nullif(i % 10, 0) / 4.0,
	date '2020-01-01' + i, i / 8.0, lpad(i::text, 32, '0')::uuid, '{}'
FROM generate_series(1, 150) i;
ALTER TABLE t DROP gone, ADD added int DEFAULT 1;

SELECT rows, partitions, active_bytes = (SELECT sum(bytes) FROM flake.partitions p WHERE p.relation = t.relation) AS adds_up
FROM flake.tables t WHERE relation = 't'::regclass;
SELECT partition, rows, first_page, pages FROM flake.partitions WHERE relation = 't'::regclass;
SELECT partition, column_name, min, max, max_is_prefix, nulls, encoding <> '' AND bytes > 0 AS described
FROM flake.column_chunks WHERE relation = 't'::regclass;

-- Bounds are data.
CREATE ROLE regress_flake_user;
CREATE VIEW seen WITH (security_invoker) AS
SELECT (SELECT count(*) FROM flake.tables) AS tables, (SELECT count(*) FROM flake.partitions) AS partitions,
	(SELECT string_agg(DISTINCT column_name, ',') FROM flake.column_chunks) AS columns,
	(SELECT count(*) FROM flake.chunks_of('t')) AS chunks;
GRANT SELECT ON seen TO regress_flake_user;
SET ROLE regress_flake_user;
TABLE seen;
SELECT header FROM flake.partition_catalog;
RESET ROLE;
GRANT SELECT (id, day) ON t TO regress_flake_user;
SET ROLE regress_flake_user;
TABLE seen;
RESET ROLE;
GRANT SELECT ON t TO regress_flake_user;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SET ROLE regress_flake_user;
TABLE seen;
RESET ROLE;
TABLE seen;

-- Small writes are inline, and count only the rows that have a column.
CREATE TABLE small (id int, gone int, name text COLLATE "C", cost numeric) USING flake
WITH (autovacuum_enabled = off);
INSERT INTO small VALUES (1, 0, 'b', 1.50), (2, 0, NULL, -3), (3, 0, 'deleted', 9);
ALTER TABLE small DROP gone, ADD added date DEFAULT '2020-01-01', ADD unused int;
INSERT INTO small VALUES (4, 'a', NULL, '2021-01-01');
ALTER TABLE small ADD latest int;
DELETE FROM small WHERE id = 3;
SELECT rows, partitions, active_bytes FROM flake.tables WHERE relation = 'small'::regclass;
SELECT partition, rows, bytes, first_page, pages FROM flake.partitions WHERE relation = 'small'::regclass;
SELECT column_name, encoding, bytes, min, max, nulls FROM flake.column_chunks WHERE relation = 'small'::regclass;

-- ANALYZE samples them though the file has one page, and leaves autovacuum its count of dead rows.
SELECT FROM pg_stat_force_next_flush();
SELECT FROM pg_stat_reset_single_table_counters('small'::regclass);
ANALYZE small;
SELECT relpages, reltuples, n_live_tup, n_dead_tup FROM pg_class JOIN pg_stat_user_tables ON relid = oid
WHERE oid = 'small'::regclass;
SELECT attname, null_frac, histogram_bounds, most_common_vals FROM pg_stats WHERE tablename = 'small' ORDER BY 1;
INSERT INTO small SELECT generate_series(5, 1004);
DELETE FROM small WHERE id > 904;
SELECT FROM pg_stat_force_next_flush();
SELECT FROM pg_stat_reset_single_table_counters('small'::regclass);
ANALYZE small;
SELECT n_live_tup, n_dead_tup FROM pg_stat_user_tables WHERE relid = 'small'::regclass;
DROP TABLE small;

-- Neither a heap table nor a missing one is an error.
SELECT (SELECT count(*) FROM flake.totals_of('pg_class')) AS heap,
	(SELECT count(*) FROM flake.chunks_of(1::oid)) AS missing;

DROP VIEW seen;
DROP TABLE t;
DROP DOMAIN price;
DROP ROLE regress_flake_user;
