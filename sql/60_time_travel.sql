-- A scan of the past is a TABLESAMPLE clause, into which the parser's hook turns a call of at().

CREATE FUNCTION flake.past(internal) RETURNS tsm_handler
LANGUAGE c STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'flake_past_method';
COMMENT ON FUNCTION flake.past IS 'the TABLESAMPLE method that reads all rows at a point';

CREATE FUNCTION flake.at(tbl anyelement, point flake.point) RETURNS SETOF anyelement
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'flake_at';
COMMENT ON FUNCTION flake.at IS 'a table''s rows at a point, as in flake.at(NULL::t, ''-5 min'')';

CREATE FUNCTION flake.versions(tbl regclass)
RETURNS TABLE (committed_at timestamptz, statement_ids bigint[], inserted bigint, deleted bigint)
LANGUAGE c STABLE STRICT PARALLEL RESTRICTED ROWS 100 AS 'MODULE_PATHNAME', 'flake_versions';
COMMENT ON FUNCTION flake.versions IS 'the transactions that changed a table, oldest first';

CREATE FUNCTION flake.restore_table(tbl regclass, point flake.point) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_restore_table';
COMMENT ON FUNCTION flake.restore_table IS 'gives a table the rows that it had at a point';
