-- flake.recluster().
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/clustering.psql
\set ECHO all
CREATE FUNCTION scanned(condition text) RETURNS text LANGUAGE plpgsql SET flake.engine = force AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM f WHERE ' || condition INTO plan;
	RETURN format('%s rows in %s partitions', same('SELECT * FROM @ WHERE ' || condition),
		jsonb_path_query_first(plan, 'strict $.**."Partitions Scanned"'));
END $$;
CREATE PROCEDURE load(first int, last int) LANGUAGE sql AS $$
	CALL each(format($q$INSERT INTO @ SELECT i, scatter(i), '2026-01-01'::date + scatter(i) * interval '3 min'
		FROM generate_series(%s, %s) i$q$, first, last))
$$;
CREATE FUNCTION last_commit() RETURNS text LANGUAGE sql AS $$
	SELECT format('inserted %s, deleted %s, moves %s', coalesce(inserted, 1), coalesce(deleted, 0), flags & 512 > 0)
	FROM flake.commit_catalog JOIN flake.store_catalog USING (store_id)
	WHERE relation = to_regclass('f') ORDER BY stamp DESC, flags & 64 LIMIT 1
$$;
CREATE FUNCTION changes(since timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE $q$SELECT format('%s changes, %s appended', (SELECT count(*) FROM flake.changes(NULL::f, $1)),
		(SELECT count(*) FROM flake.changes(NULL::f, $1, append_only => true)))$q$ INTO result USING since;
	RETURN result;
END $$;

-- Pruning improves, the rows and the indexes stay right, and a second call has nothing to do.
CALL clustered_twins('id int PRIMARY KEY, k int, ts timestamp, gone int', 'k');
CREATE INDEX ON f ((k % 7)) WHERE id % 2 = 0;
ALTER TABLE f ADD EXCLUDE USING gist (int4range(id, id + 1) WITH &&);
CALL load(1, 2000);
CALL each($$ALTER TABLE @ DROP gone, ADD added text DEFAULT 'default'$$);
CALL each('DELETE FROM @ WHERE id % 50 = 0');
CALL each($$UPDATE @ SET added = repeat(md5(id::text), CASE id WHEN 3 THEN 10000 ELSE 1 END) WHERE id < 9$$);
SELECT info(), same(), scanned('k BETWEEN 5000 AND 5100');
SELECT clock_timestamp() AS unsorted, count(*) AS versions FROM flake.versions('f') \gset
SET maintenance_work_mem = '1MB';
SELECT flake.recluster('f');
SELECT info(), same(), scanned('k BETWEEN 5000 AND 5100'), last_commit();
SELECT count(*), (SELECT count(*) - :versions FROM flake.versions('f')) AS new_versions, changes(:'unsorted')
FROM (SELECT * FROM flake.at(NULL::f, :'unsorted') INTERSECT TABLE h) _;
SELECT same_indexed('SELECT * FROM @ WHERE id < 100'), same_indexed('SELECT * FROM @ WHERE k % 7 = 1 AND id % 2 = 0');
SELECT outcome('INSERT INTO @ VALUES (1)'), outcome('INSERT INTO @ VALUES (50)');
SELECT outcome('DELETE FROM @ WHERE id = 50');
SELECT flake.recluster('f');
VACUUM f;
SELECT info(), same(), (SELECT count(*) FROM flake.check_table('f'));

-- An expression, with a sort that spills.
CALL clustered_twins('id int, k int, ts timestamp, pad text DEFAULT repeat(''x'', 1000)', 'ts::date');
CALL load(1, 2000);
SELECT info(), scanned($$ts::date = '2026-01-10'$$);
SELECT flake.recluster('f');
SELECT info(), scanned($$ts::date = '2026-01-10'$$), same(), flake.recluster('f');
RESET maintenance_work_mem;

-- Several keys, of which the first has few values.
SELECT flake.set_options('f', cluster_by => ARRAY[$$date_trunc('week', ts)$$, 'id']);
SELECT info(), scanned($$date_trunc('week', ts) = '2026-01-12' AND id < 100$$);
SELECT flake.recluster('f');
SELECT info(), scanned($$date_trunc('week', ts) = '2026-01-12' AND id < 100$$), same(), flake.recluster('f');

-- One without statistics, and with NULLs. Constant partitions stay.
SELECT flake.set_options('f', cluster_by => ARRAY['nullif(id % 3, 0)']);
SELECT flake.recluster('f');
SELECT info(), same(), flake.recluster('f');
CALL load(2001, 2200);
SELECT flake.recluster('f');
SELECT info(), same();

-- A limit takes the deepest first, and each call lowers the depth until none can.
CALL clustered_twins('id int, k int, ts timestamp', 'k');
CALL each('INSERT INTO @ SELECT i, -scatter(i) FROM generate_series(1, 200) i');
CALL load(1, 1600);
SELECT 9 * max(bytes) / 2 AS four FROM flake.partitions WHERE relation = 'f'::regclass \gset
SELECT flake.recluster('f', 0), flake.recluster('f', :four / 4), info();
SELECT flake.recluster('f', :four);
SELECT info(), scanned('k = -3701');
CREATE PROCEDURE converge(max_bytes bigint) LANGUAGE plpgsql AS $$
DECLARE
	before float8;
BEGIN
	FOR calls IN 1..100 LOOP
		before := (SELECT average_overlaps FROM flake.clustering_info('f'));
		IF flake.recluster('f', max_bytes) = 0 THEN
			RETURN;
		END IF;
		ASSERT (SELECT average_overlaps < before FROM flake.clustering_info('f'));
		COMMIT;
	END LOOP;
	RAISE 'it does not converge';
END $$;
CALL converge(:four);
SELECT average_depth < 2.5, same() FROM flake.clustering_info('f');

-- After each of 60 loads over all keys, sorting everything would write a row 30 times on average.
CALL clustered_twins('id int, k int, ts timestamp', 'k');
DO $$
BEGIN
	FOR i IN 0..59 LOOP
		CALL load(i * 100, i * 100 + 99);
		COMMIT;
		PERFORM flake.recluster('f');
		COMMIT;
	END LOOP;
END $$;
SELECT max((ctid::text::point)[0]) * 256 / 6000 < 15 AS few_writes, info(), same() FROM f;

-- Compaction joins half-empty partitions only if their keys are near each other.
CALL clustered_twins('id int, k int, ts timestamp', 'k');
CALL each('INSERT INTO @ SELECT i, i / 100 * 7 % 20 * 100 + i % 100 FROM generate_series(0, 1999) i');
CALL each('INSERT INTO @ SELECT i, i FROM generate_series(2000, 2399) i');
CALL each('DELETE FROM @ WHERE id % 2 = 0');
SELECT flake.compact('f');
SELECT info(), same();
SELECT flake.reset_options('f', 'cluster_by'), flake.compact('f');
SELECT info('{k}');

-- In a transaction: its own rows stay, a rollback undoes it, and the commit counts only real changes.
CALL clustered_twins('id int PRIMARY KEY, k int, ts timestamp', 'k');
CALL load(1, 500);
SELECT clock_timestamp() AS loaded \gset
BEGIN;
CALL load(501, 750);
CALL each('DELETE FROM @ WHERE id = 1');
SAVEPOINT s;
SELECT flake.recluster('f');
ROLLBACK TO s;
SELECT info(), same();
SELECT flake.recluster('f'), flake.recluster('f');
CALL each('UPDATE @ SET k = 0 WHERE id IN (2, 3)');
SELECT same();
COMMIT;
SELECT same(), same_indexed('SELECT * FROM @ WHERE id < 600'), last_commit(), changes(:'loaded');
SELECT clock_timestamp() AS changed \gset
BEGIN;
SELECT flake.recluster('f') > 0;
CLUSTER f USING f_pkey;
COMMIT;
SELECT same(), last_commit(), changes(:'changed');
BEGIN;
DECLARE c CURSOR FOR TABLE f;
SELECT flake.recluster('f');
ROLLBACK;

-- Triggers, foreign keys, publications and the statistics notice nothing.
CREATE TABLE child (id int REFERENCES f ON DELETE CASCADE ON UPDATE CASCADE) USING flake;
INSERT INTO child SELECT id FROM h;
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
CREATE TRIGGER object AFTER INSERT OR UPDATE OR DELETE ON f FOR EACH ROW EXECUTE FUNCTION object();
SET client_min_messages = error;
CREATE PUBLICATION regress_cluster FOR TABLE f;
SET client_min_messages = warning;
SELECT pg_stat_force_next_flush();
BEGIN;
SELECT flake.recluster('f');
SELECT n_tup_ins, n_tup_upd, n_tup_del FROM pg_stat_xact_user_tables WHERE relid = 'f'::regclass;
COMMIT;
SELECT same(), count(*) FROM child JOIN f USING (id);
DROP PUBLICATION regress_cluster;
DROP TABLE child;

-- A key whose function is gone, or changes the table.
CALL clustered_twins('id int, k int, ts timestamp', 'id');
CALL load(1, 300);
CREATE FUNCTION bucket(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 % 10;
SELECT flake.set_options('f', cluster_by => '{bucket(k)}');
DROP FUNCTION bucket;
SELECT flake.recluster('f');
CALL load(301, 301);
SELECT flake.compact('f');
CREATE FUNCTION meddle() RETURNS int LANGUAGE sql AS 'DELETE FROM twins.f WHERE id = 5; SELECT 0';
CREATE FUNCTION bucket(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
	RETURN CASE $1 WHEN twins.scatter(1) THEN twins.meddle() ELSE $1 END;
END $$;
SELECT refusal($$SELECT flake.recluster('f')$$), same();
SELECT refusal(format('SELECT flake.recluster(%s)', arguments))
FROM unnest(ARRAY['NULL', $$'h'$$, $$'f', -1$$]) arguments;
SELECT flake.reset_options('f', 'cluster_by'), refusal($$SELECT flake.recluster('f')$$);

-- Partitions inherit keys by name, unless they have their own.
CREATE TABLE whole (id int, k int) PARTITION BY RANGE (id);
CREATE TABLE one (k int, id int) USING flake WITH (autovacuum_enabled = off);
ALTER TABLE whole ATTACH PARTITION one FOR VALUES FROM (0) TO (300);
CREATE TABLE two PARTITION OF whole FOR VALUES FROM (300) TO (600) USING flake WITH (autovacuum_enabled = off);
CREATE TABLE three PARTITION OF whole DEFAULT USING heap;
INSERT INTO whole SELECT i, scatter(i) FROM generate_series(0, 699) i;
SELECT flake.set_options('whole', cluster_by => '{k}'), flake.set_options('two', cluster_by => '{}');
SELECT flake.recluster('whole'), info('{k}', 'whole'), info(NULL, 'whole');
SELECT flake.reset_options('two', 'cluster_by'), flake.recluster('whole'), info(NULL, 'whole');

-- Temporary tables and materialized views.
CREATE TEMPORARY TABLE fleeting USING flake AS TABLE h;
CREATE MATERIALIZED VIEW kept USING flake WITH (autovacuum_enabled = off) AS TABLE h;
SELECT flake.set_options(name::regclass, cluster_by => '{k}'), flake.recluster(name::regclass), info(NULL, name)
FROM unnest('{fleeting, kept}'::text[]) name;
SELECT count(*) FROM (TABLE fleeting INTERSECT TABLE kept INTERSECT TABLE h) _;

DROP SCHEMA twins CASCADE;
