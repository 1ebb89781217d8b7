
-- Both check that the caller owns the table.

CREATE FUNCTION flake.set_options(tbl regclass, retention interval = NULL, cluster_by text[] = NULL,
	auto_cluster boolean = NULL, storage text = NULL, encrypted boolean = NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_set_options';
COMMENT ON FUNCTION flake.set_options IS 'sets those options of a table that are not NULL';

CREATE FUNCTION flake.reset_options(tbl regclass, VARIADIC names text[]) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_reset_options';
COMMENT ON FUNCTION flake.reset_options IS 'returns options of a table to their defaults';
