
-- What can be undropped. "id" is that of a table or a schema, and the row in which it is also the
-- "member_id" has the definition. Each partition of the table has a further row.
CREATE MATERIALIZED VIEW flake.dropped_catalog USING heap AS
SELECT NULL::bigint AS id,
	NULL::bigint AS member_id,
	NULL::bigint AS dropped_schema_id,
	NULL::oid AS relation,
	NULL::name AS schema_name,
	NULL::name AS table_name,
	NULL::oid AS owner,
	NULL::timestamptz AS dropped_at,
	NULL::timestamptz AS expires_at,
	NULL::xid8 AS xid,
	NULL::boolean AS was_changed,
	NULL::bytea AS columns,
	NULL::jsonb AS definition
WHERE flake.refuse_refresh();

CREATE INDEX dropped_catalog_index ON flake.dropped_catalog (id);
CREATE INDEX dropped_catalog_name_index ON flake.dropped_catalog (table_name);
CREATE INDEX dropped_catalog_schema_index ON flake.dropped_catalog (dropped_schema_id);
CREATE INDEX dropped_catalog_expiry_index ON flake.dropped_catalog (expires_at);

CREATE VIEW flake.dropped_tables WITH (security_barrier) AS
SELECT id, schema_name, table_name, owner::regrole, dropped_at, expires_at,
	dropped_schema_id <> 0 AS with_schema
FROM flake.dropped_catalog
WHERE id = member_id AND table_name <> '' AND expires_at > pg_catalog.statement_timestamp()
	AND pg_catalog.pg_has_role(owner, 'USAGE');
COMMENT ON VIEW flake.dropped_tables IS 'your dropped tables that flake.undrop_table can bring back';

GRANT SELECT ON flake.dropped_tables TO PUBLIC;
