CREATE MATERIALIZED VIEW flake.history_catalog USING heap AS
SELECT NULL::bigint AS statement_id,
	NULL::oid AS role,
	NULL::timestamptz AS started_at,
	NULL::bigint AS elapsed,
	NULL::bigint AS queued,
	NULL::bigint AS rows,
	NULL::text AS query,
	NULL::text AS sqlstate,
	NULL::text AS error
WHERE flake.refuse_refresh();

CREATE UNIQUE INDEX history_catalog_index ON flake.history_catalog (statement_id);
CREATE INDEX history_catalog_time_index ON flake.history_catalog (started_at);

CREATE VIEW flake.query_history WITH (security_barrier) AS
SELECT statement_id, role::regrole, query, started_at, elapsed * interval '1 microsecond' AS elapsed,
	queued * interval '1 microsecond' AS queued, rows, sqlstate, error
FROM flake.history_catalog
WHERE pg_catalog.pg_has_role(role, 'USAGE') OR pg_catalog.pg_has_role('pg_read_all_stats', 'USAGE');
COMMENT ON VIEW flake.query_history IS 'the statements that have ended, of the roles that you may see';

GRANT SELECT ON flake.query_history TO PUBLIC;

