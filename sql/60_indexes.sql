
CREATE FUNCTION flake.debug_skip_rows(tbl regclass, count integer) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'flake_debug_skip_rows';
COMMENT ON FUNCTION flake.debug_skip_rows IS
	'for tests: uses up row numbers, so that later rows get high TIDs';
