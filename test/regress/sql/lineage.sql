-- A row's lineage, which flake.changes() reports, stays the same whatever rewrites the row.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/clustering.psql
\set ECHO all
CREATE TABLE f (id int PRIMARY KEY, k int, span int4range) USING flake WITH (autovacuum_enabled = off);
CREATE INDEX f_span ON f USING gist (span);
CREATE TABLE whole (id int, k int) PARTITION BY LIST (k);
CREATE TABLE one PARTITION OF whole FOR VALUES IN (1) USING flake;
CREATE TABLE two PARTITION OF whole FOR VALUES IN (2) USING flake;
CREATE TABLE start AS SELECT clock_timestamp() AS at;
CREATE TABLE known (id int PRIMARY KEY, lineage text UNIQUE);

CREATE FUNCTION lineages(tbl text) RETURNS TABLE (id int, lineage text) LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY EXECUTE format($q$SELECT (data).id, metadata$row_id FROM start, flake.changes(NULL::%s, start.at)
		WHERE metadata$action = 'INSERT'$q$, tbl);
END $$;

-- How many rows have the lineage that they had when they were first seen, and how many another.
CREATE FUNCTION kept(tbl text = 'f') RETURNS text LANGUAGE sql AS $$
	INSERT INTO known SELECT * FROM lineages(tbl) ON CONFLICT (id) DO NOTHING;
	SELECT format('%s kept, %s changed', count(*) FILTER (WHERE l.lineage = k.lineage),
		count(*) FILTER (WHERE l.lineage <> k.lineage))
	FROM lineages(tbl) l JOIN known k USING (id)
$$;

-- The numbers of chunks in partitions of under 128 rows, from their headers.
CREATE FUNCTION chunks(tbl regclass) RETURNS int[] LANGUAGE sql AS $$
	SELECT array_agg(DISTINCT get_byte(header, 17)) FROM flake.partition_catalog
	JOIN flake.store_catalog USING (store_id) WHERE relation = tbl
$$;

-- Loads and their compaction store none.
INSERT INTO f SELECT i, scatter(i), int4range(scatter(i), NULL) FROM generate_series(1, 470) i;
INSERT INTO f VALUES (471), (472);
SELECT flake.compact('f');
INSERT INTO f VALUES (473), (474);
SELECT kept(), chunks('f');

-- Updates of inline rows and of partitions, with and without the hidden column, singly and in bulk.
UPDATE f SET k = k + 1 WHERE id IN (1, 473);
UPDATE f SET k = k + 1 WHERE id IN (1, 2);
UPDATE f SET k = k + 1 WHERE id % 3 = 0;
SELECT kept(), chunks('f');
SELECT flake.compact('f') > 0, kept();
SET flake.lookup_cache = 0;
UPDATE f SET k = k + 1;
RESET flake.lookup_cache;
MERGE INTO f USING generate_series(400, 600) i ON id = i
WHEN MATCHED THEN UPDATE SET k = k + 1 WHEN NOT MATCHED THEN INSERT VALUES (i, i);
SELECT kept();
INSERT INTO f SELECT generate_series(550, 650) ON CONFLICT (id) DO UPDATE SET k = f.k + 1;
SELECT kept();

-- Rows in the transaction's own buffer and partitions, and a rollback in between.
BEGIN;
UPDATE f SET k = k + 1 WHERE id <= 150;
SAVEPOINT s;
UPDATE f SET k = k + 1 WHERE id <= 30;
ROLLBACK TO s;
INSERT INTO f VALUES (651), (652);
UPDATE f SET k = k + 1 WHERE id IN (1, 149, 652);
UPDATE f SET k = k + 1 WHERE id IN (1, 149, 652);
COMMIT;
SELECT kept();

-- Append-only changes have only the rows that were inserted.
SELECT count(*), count(DISTINCT (data).id) FROM start, flake.changes(NULL::f, start.at, append_only => true);

-- Changed columns, reclustering, and each way of rewriting.
ALTER TABLE f ADD added int DEFAULT 7, ADD gone int;
ALTER TABLE f DROP gone;
SELECT flake.set_options('f', cluster_by => '{k}', auto_cluster => false), flake.recluster('f') > 0;
SELECT kept(), count(*) FROM f WHERE added = 7;
INSERT INTO f VALUES (653);
SELECT kept();
VACUUM FULL f;
SELECT kept();
CLUSTER f USING f_pkey;
SELECT kept();
BEGIN;
INSERT INTO f VALUES (654), (655);
UPDATE f SET k = 0 WHERE id = 1;
CLUSTER f USING f_span;
COMMIT;
SELECT kept();
SELECT count(*), count(DISTINCT (data).id) FROM start, flake.changes(NULL::f, start.at, append_only => true);
SELECT array_agg(DISTINCT column_name), (SELECT count(*) FROM flake.check_table('f'))
FROM flake.column_chunks WHERE relation = 'f'::regclass;

-- A clone's rows leave their home when it compacts or reclusters them. It has the source's options.
INSERT INTO f SELECT i, scatter(i) FROM generate_series(656, 955) i;
SELECT kept(), flake.clone_table('f', 'compacted'), flake.clone_table('f', 'sorted');
UPDATE start SET at = clock_timestamp();
DELETE FROM compacted WHERE id % 2 = 0;
SELECT flake.compact('compacted') > 0, flake.recluster('sorted') > 0;
UPDATE compacted SET added = 8;
UPDATE sorted SET added = 8;
SELECT kept('compacted'), kept('sorted');

-- Rows that move to another partition, unless a trigger could skip one.
TRUNCATE known;
INSERT INTO whole SELECT i, i % 2 + 1 FROM generate_series(1, 10) i;
SELECT kept('whole');
MERGE INTO whole USING generate_series(1, 12) i ON id = i
WHEN MATCHED THEN UPDATE SET k = 3 - k WHEN NOT MATCHED THEN INSERT VALUES (i, 1);
SELECT kept('whole');
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	RETURN CASE WHEN NEW.id <> 1 THEN NEW END;
END $$;
CREATE TRIGGER skip BEFORE INSERT ON two FOR EACH ROW EXECUTE FUNCTION skip();
MERGE INTO whole USING unnest('{1, 13, 2}'::int[]) i ON id = i
WHEN MATCHED THEN UPDATE SET k = 3 - k WHEN NOT MATCHED THEN INSERT VALUES (i, 1);
SELECT kept('whole'), (SELECT lineage FROM known WHERE id = 1) NOT IN (SELECT lineage FROM lineages('whole'));

-- Tables without columns, and with the most.
CREATE TABLE bare () USING flake;
INSERT INTO bare SELECT FROM generate_series(1, 100);
VACUUM FULL bare;
ALTER TABLE bare ADD a int DEFAULT 1;
SELECT count(*), sum(a) FROM bare;
SELECT format('CREATE TABLE wide (%s) USING flake', string_agg(format('c%s int', i), ', ')) AS command
FROM generate_series(1, 1600) i \gset
:command;
INSERT INTO wide (c1, c1600) SELECT i, i % 7 FROM generate_series(1, 200) i;
UPDATE wide SET c2 = 1 WHERE c1 IN (1, 200);
SELECT flake.set_options('wide', cluster_by => '{c1600}', auto_cluster => false), flake.recluster('wide');
SELECT count(*), sum(c1), sum(c2), sum(c1600), (SELECT count(*) FROM flake.check_table('wide')) FROM wide;

DROP SCHEMA twins CASCADE;
