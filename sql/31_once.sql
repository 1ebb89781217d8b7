CREATE MATERIALIZED VIEW flake.request_catalog USING heap AS
SELECT NULL::oid AS role,
	NULL::text COLLATE "C" AS request_id,
	NULL::timestamptz AS requested_at
WHERE flake.refuse_refresh();

-- Not unique: an expired row may still be there when its id is used again.
CREATE INDEX request_catalog_index ON flake.request_catalog (role, request_id);
CREATE INDEX request_catalog_time_index ON flake.request_catalog (requested_at);

CREATE FUNCTION flake.once(request_id text) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_once';
COMMENT ON FUNCTION flake.once IS
	'true if this transaction owns the request; false, and no flake table can be changed, if it has committed before';

