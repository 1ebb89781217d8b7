
-- The catalog, which docs/catalog.md describes. Its relations are materialized views only because
-- a publication FOR ALL TABLES would include tables. The library writes them as plain heaps.

-- Their defining query fails, so that not even a refresh without event triggers can empty them.
CREATE FUNCTION flake.refuse_refresh() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF EXISTS (SELECT FROM pg_am WHERE amname = 'flake') THEN
		RAISE wrong_object_type USING MESSAGE = 'cannot refresh a part of flake''s catalog';
	END IF;
	RETURN false;
END
$$;

CREATE MATERIALIZED VIEW flake.store_catalog USING heap AS
SELECT NULL::bigint AS store_id,
	NULL::oid AS relation,
	NULL::boolean AS temporary
WHERE flake.refuse_refresh();

CREATE INDEX store_catalog_index ON flake.store_catalog (relation);

CREATE MATERIALIZED VIEW flake.partition_catalog USING heap AS
SELECT NULL::bigint AS store_id,
	NULL::xid8 AS xid,
	NULL::bigint AS home_store_id,
	NULL::bigint AS partition_id,
	NULL::bigint AS first_page,
	NULL::bigint AS bytes,
	NULL::bigint AS first_row,
	NULL::boolean AS compacted,
	NULL::bytea AS row_numbers,
	NULL::bytea AS dead_rows,
	NULL::bytea AS header
WHERE flake.refuse_refresh();

CREATE INDEX partition_catalog_index ON flake.partition_catalog (store_id, xid);

CREATE MATERIALIZED VIEW flake.commit_catalog USING heap AS
SELECT NULL::bigint AS store_id,
	NULL::xid8 AS xid,
	NULL::timestamptz AS stamp,
	NULL::bigint AS instance_id,
	NULL::bigint AS inserted,
	NULL::bigint AS deleted,
	NULL::smallint AS flags,
	NULL::bigint[] AS statement_ids,
	NULL::bytea AS changes
WHERE flake.refuse_refresh();

-- A small write stays in its row, where it is cheapest to write and to read.
ALTER MATERIALIZED VIEW flake.commit_catalog ALTER changes SET STORAGE MAIN;

CREATE INDEX commit_catalog_index ON flake.commit_catalog (store_id, xid);

-- Finds a store's checkpoints among its commits. An index for that would cost every commit.
CREATE MATERIALIZED VIEW flake.checkpoint_catalog USING heap AS
SELECT NULL::bigint AS store_id,
	NULL::xid8 AS xid
WHERE flake.refuse_refresh();

CREATE INDEX checkpoint_catalog_index ON flake.checkpoint_catalog (store_id, xid);

CREATE SEQUENCE flake.id_counter MINVALUE 0;
CREATE SEQUENCE flake.stamp_counter MINVALUE 0;
