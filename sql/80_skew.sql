
CREATE FUNCTION flake.skew_trace(statement_id bigint DEFAULT NULL, format text DEFAULT 'perfetto')
RETURNS text LANGUAGE c PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'flake_skew_trace';
COMMENT ON FUNCTION flake.skew_trace IS
	'what the processes of this connection''s last parallel statement did, as ''perfetto'' or ''dot''';

-- It checks that the caller may see the trace.
GRANT EXECUTE ON FUNCTION flake.skew_trace TO PUBLIC;
