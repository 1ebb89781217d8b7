
-- The first checks that the caller may read the keys, and the second that they own the table.

CREATE FUNCTION flake.clustering_info(tbl regclass, keys text[] = NULL)
RETURNS TABLE (partitions bigint, average_overlaps float8, average_depth float8)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'flake_clustering_info';
COMMENT ON FUNCTION flake.clustering_info IS 'how much the ranges of keys in a table''s partitions overlap';

CREATE FUNCTION flake.recluster(tbl regclass, max_bytes bigint = NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_recluster';
COMMENT ON FUNCTION flake.recluster IS 'sorts the partitions that overlap most; returns how many it replaced';
