-- Kinds of table, the write budget, and statistics.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
-- Partitions, with rows routed to many of them under a small budget.
CREATE TABLE f (a int, b text) PARTITION BY HASH (a);
SELECT format('CREATE TABLE f%s PARTITION OF f FOR VALUES WITH (MODULUS 8, REMAINDER %1$s) USING flake', i)
FROM generate_series(0, 7) i \gexec
CREATE TABLE h (a int, b text) USING heap;
SET flake.write_memory = '256kB';
BEGIN;
CALL each('INSERT INTO @ SELECT i, md5(i::text) FROM generate_series(1, 30000) i');
SELECT sum(total_bytes) < 1024 * 1024 AS within_budget FROM pg_backend_memory_contexts
WHERE name IN ('flake write buffer', 'flake builder');
COMMIT;
RESET flake.write_memory;
SELECT same(), cardinality(partition_rows('f0')) > 1 AS written_early;

-- Materialized views.
CREATE MATERIALIZED VIEW summary USING flake AS SELECT a % 3 AS k, count(*) FROM h GROUP BY 1;
DELETE FROM h WHERE a > 10;
TABLE summary ORDER BY k;
REFRESH MATERIALIZED VIEW summary;
TABLE summary ORDER BY k;
REFRESH MATERIALIZED VIEW summary WITH NO DATA;
SELECT stray_catalog_rows();
DROP MATERIALIZED VIEW summary;
BEGIN;
CREATE MATERIALIZED VIEW summary USING flake AS SELECT count(*) FROM h;
SAVEPOINT s;
DELETE FROM h;
REFRESH MATERIALIZED VIEW summary;
TABLE summary;
ROLLBACK TO s;
COMMIT;
TABLE summary;
DROP MATERIALIZED VIEW summary;

CALL create_twins('a int', 'UNLOGGED');
CALL each('INSERT INTO @ SELECT generate_series(1, 100)');
SELECT same();

-- Temporary tables: in a read-only transaction, with ON COMMIT, and for a user without privileges.
CREATE ROLE regress_flake_user;
SET ROLE regress_flake_user;
CREATE TEMP TABLE kept (a int) USING flake;
CREATE TEMP TABLE emptied (a int) USING flake ON COMMIT DELETE ROWS;
BEGIN READ ONLY;
INSERT INTO kept VALUES (1), (2);
INSERT INTO emptied VALUES (3);
SELECT (SELECT count(*) FROM kept) AS kept, (SELECT count(*) FROM emptied) AS emptied;
COMMIT;
SELECT (SELECT count(*) FROM kept) AS kept, (SELECT count(*) FROM emptied) AS emptied;
BEGIN;
CREATE TEMP TABLE dropped USING flake ON COMMIT DROP AS TABLE kept;
COMMIT;
RESET ROLE;
SELECT stray_catalog_rows();
DISCARD TEMP;
SELECT stray_catalog_rows();
DROP ROLE regress_flake_user;

-- Values that heap keeps out of line survive their source.
CALL create_twins('a int, b text');
INSERT INTO h SELECT i, (SELECT string_agg(md5(i || '.' || j), '') FROM generate_series(1, 4000) j)
FROM generate_series(1, 3) i;
BEGIN;
INSERT INTO f TABLE h;
ALTER TABLE h ALTER a TYPE bigint;
COMMIT;
SELECT same();

-- The planner knows the exact size without ANALYZE, and ANALYZE samples all partitions.
CALL create_twins('a int, b int');
CREATE FUNCTION estimated_rows() RETURNS float8 LANGUAGE plpgsql SET flake.engine = off AS $$
DECLARE plan json;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) TABLE f' INTO plan;
	RETURN plan->0->'Plan'->>'Plan Rows';
END $$;
INSERT INTO f SELECT i, nullif(i % 4, 0) FROM generate_series(1, 200000) i;
BEGIN;
INSERT INTO f VALUES (200001, 1);
SELECT estimated_rows();
COMMIT;
SET default_statistics_target = 2;
ANALYZE f;
RESET default_statistics_target;
SELECT reltuples FROM pg_class WHERE oid = 'f'::regclass;
ANALYZE f;
SELECT attname, round(null_frac * 20) / 20 AS null_frac, n_distinct, correlation > 0.99 AS ordered,
	(histogram_bounds::text::int[])[101] > 199000 AS reaches_end
FROM pg_stats WHERE schemaname = 'twins' AND tablename = 'f' ORDER BY 1;

CALL create_twins('a int');
BEGIN;
SET LOCAL flake.engine = off;
CALL each('INSERT INTO @ SELECT generate_series(1, 50)');
SELECT same();
SELECT relname, n_tup_ins, seq_scan, seq_tup_read FROM pg_stat_xact_user_tables
WHERE schemaname = 'twins' AND relname IN ('f', 'h') ORDER BY 1;
COMMIT;

DROP SCHEMA twins CASCADE;
