
CREATE FUNCTION flake.last_statement_id() RETURNS bigint
LANGUAGE c PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'flake_last_statement_id';
COMMENT ON FUNCTION flake.last_statement_id IS
	'this connection''s last statement that changed a flake table';

CREATE FUNCTION flake.debug_disown_statement(statement_id bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'flake_debug_disown_statement';
COMMENT ON FUNCTION flake.debug_disown_statement IS
	'for tests: gives up the anchor of a statement, so that the guard rejects its transaction';
