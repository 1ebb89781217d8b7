CREATE MATERIALIZED VIEW flake.history_catalog USING heap AS
SELECT NULL::bigint AS statement_id,
	NULL::oid AS role,
	NULL::timestamptz AS started_at,
	NULL::bigint AS elapsed,
	NULL::bigint AS queued,
	NULL::bigint AS rows,
	NULL::xid8 AS prepared_xid,
	NULL::smallint AS outcome,
	NULL::text AS query,
	NULL::text AS sqlstate,
	NULL::text AS error
WHERE flake.refuse_refresh();

-- The limit on the table's size counts what is in its own pages.
ALTER MATERIALIZED VIEW flake.history_catalog ALTER query SET STORAGE MAIN, ALTER error SET STORAGE MAIN;

CREATE UNIQUE INDEX history_catalog_index ON flake.history_catalog (statement_id);
CREATE INDEX history_catalog_time_index ON flake.history_catalog (started_at);

CREATE FUNCTION flake.note_history_scope() RETURNS boolean
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'flake_note_history_scope';

CREATE VIEW flake.query_history WITH (security_barrier) AS
SELECT statement_id, role::regrole, query, started_at, elapsed * interval '1 microsecond' AS elapsed,
	queued * interval '1 microsecond' AS queued, rows,
	CASE pg_catalog.pg_xact_status(prepared_xid)
		WHEN 'committed' THEN 'succeeded' WHEN 'aborted' THEN 'rolled_back'
		ELSE (ARRAY['succeeded', 'failed', 'rolled_back', 'disowned', 'prepared'])[outcome] END AS state,
	sqlstate, error
FROM flake.history_catalog
WHERE flake.note_history_scope()
	AND (pg_catalog.pg_has_role(role, 'USAGE') OR pg_catalog.pg_has_role('pg_read_all_stats', 'USAGE'));
COMMENT ON VIEW flake.query_history IS 'the statements that have ended, of the roles that you may see';

-- These three tell no more than pg_stat_activity does.

CREATE FUNCTION flake.history_counters() RETURNS TABLE (waiting bigint, flushed bigint, dropped bigint)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'flake_history_counters';

CREATE FUNCTION flake.open_statements()
RETURNS TABLE (statement_id bigint, instance_id bigint, is_owned boolean, since timestamptz)
LANGUAGE c ROWS 5 AS 'MODULE_PATHNAME', 'flake_open_statements';

CREATE FUNCTION flake.unflushed_statements()
RETURNS TABLE (statement_id bigint, instance_id bigint, pid integer, since timestamptz)
LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'flake_unflushed_statements';

CREATE VIEW flake.history_stats AS SELECT * FROM flake.history_counters();
COMMENT ON VIEW flake.history_stats IS 'what has become of the records of ordinary connections, in all databases';

CREATE OR REPLACE VIEW flake.anchors AS
SELECT a.statement_id, (ARRAY['detached', 'task', 'compaction'])[a.work] AS kind, a.instance_id,
	nullif(a.pid, 0) AS pid,
	CASE WHEN a.pid = 0 THEN 'waiting'
		WHEN pg_catalog.pg_is_in_recovery() THEN 'held' -- only the primary knows more
		WHEN i.pid IS NULL THEN 'orphaned' WHEN i.is_silent THEN 'blocked' ELSE 'held' END AS state,
	a.since, a.moves AS transfers, nullif(a.relation, 0)::regclass AS relation
FROM flake.anchor_catalog a LEFT JOIN flake.living_instances() i USING (instance_id, pid)
UNION ALL
SELECT statement_id, 'statement', instance_id, pg_catalog.pg_backend_pid(),
	CASE WHEN is_owned THEN 'held' ELSE 'disowned' END, since, 0, NULL
FROM flake.open_statements()
UNION ALL
SELECT statement_id, 'statement', instance_id, pid, 'flushing', since, 0, NULL
FROM flake.unflushed_statements();
COMMENT ON VIEW flake.anchors IS 'which instance may finalize each statement';

GRANT SELECT ON flake.query_history, flake.history_stats TO PUBLIC;

