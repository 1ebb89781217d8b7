
-- They all check that the caller owns the table.

CREATE FUNCTION flake.compact(tbl regclass) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'flake_compact';
COMMENT ON FUNCTION flake.compact IS 'merges partitions and drops dead rows; returns how many partitions it replaced';

CREATE FUNCTION flake.check_table(tbl regclass) RETURNS TABLE (partition bigint, problem text)
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'flake_check_table';
COMMENT ON FUNCTION flake.check_table IS 'reads a whole table and lists its damage';

CREATE FUNCTION flake.purge(tbl regclass = NULL, dropped_id bigint = NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_purge_history';
COMMENT ON FUNCTION flake.purge IS 'erases the history of a table, or a dropped table; returns the bytes that it gives up';
