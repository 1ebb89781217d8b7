-- The views tables, partitions and column_chunks.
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

-- Neither a heap table nor a missing one is an error.
SELECT (SELECT count(*) FROM flake.totals_of('pg_class')) AS heap,
	(SELECT count(*) FROM flake.chunks_of(1::oid)) AS missing;

DROP VIEW seen;
DROP TABLE t;
DROP DOMAIN price;
DROP ROLE regress_flake_user;
