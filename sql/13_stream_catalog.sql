
-- A stream's definition is in its view. These hold its offset, which must not be dumped.

CREATE MATERIALIZED VIEW flake.stream_catalog USING heap AS
SELECT NULL::oid AS stream,
	NULL::oid AS source,
	NULL::boolean AS append_only,
	NULL::boolean AS is_initial,
	NULL::xid8 AS moved_by,
	NULL::timestamptz AS stamp,
	NULL::xid8 AS seen_end,
	NULL::xid8[] AS seen_running
WHERE flake.refuse_refresh();

CREATE INDEX stream_catalog_index ON flake.stream_catalog (stream);

-- The tables, partitions included, that a stream's source had at its offset, or has gained since.
CREATE MATERIALIZED VIEW flake.stream_table_catalog USING heap AS
SELECT NULL::oid AS stream,
	NULL::oid AS relation,
	NULL::xid8 AS joined_by,
	NULL::timestamptz AS joined_at
WHERE flake.refuse_refresh();

CREATE INDEX stream_table_catalog_index ON flake.stream_table_catalog (stream);
CREATE INDEX stream_table_catalog_relation_index ON flake.stream_table_catalog (relation);

-- Every stream's view names this empty relation. Opening it calls its method's handler, so the
-- library and its hooks are loaded before any statement on a stream is planned.
CREATE FUNCTION flake.loader_handler(internal) RETURNS table_am_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_loader_handler';

CREATE ACCESS METHOD flake_loader TYPE TABLE HANDLER flake.loader_handler;
COMMENT ON ACCESS METHOD flake_loader IS 'heap, but loads the library of flake; for internal use';

CREATE MATERIALIZED VIEW flake.stream_loader USING flake_loader AS
SELECT WHERE flake.refuse_refresh();
