-- Equality on hash keys reads only the blocks that the partitions' Bloom filters leave.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/pruning.psql
\set ECHO all
CREATE FUNCTION key(int) RETURNS uuid IMMUTABLE RETURN md5($1::text)::uuid;
CREATE FUNCTION number(int) RETURNS int8 IMMUTABLE RETURN ('x' || left(md5($1::text), 16))::bit(64)::int8;
CALL create_twins('id int, u uuid, b bytea, c char(36), n int8');
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
SET flake.partition_rows = 16384;
CALL each($$
	INSERT INTO @ SELECT g, nullif(key(g), key(9)), uuid_send(key(g)) || ' ', md5(g::text), number(g)
	FROM generate_series(0, 32767) g
$$);

-- Two partitions of eight blocks.
SELECT condition, pruned.* FROM unnest(ARRAY[
	'u = key(5)', 'u = key(-2)', 'u = key(9)', 'u IN (key(5), key(30000), NULL)', 'u = (SELECT key(5))',
	'u = key(5) OR n = number(30000)', 'u = key(5) AND n = number(30000)', 'u = key(5) OR id % 30000 = 1',
	'u <> key(5) AND id % 9999 = 0', 'NOT (u = key(5)) IS FALSE', 'u IS NULL OR u = key(5)',
	'b = uuid_send(key(5)) || '' ''', 'b = uuid_send(key(5))', 'c = md5(''5'')::char(50)',
	'c = repeat(''6'', 100)::bpchar', 'n = number(5)', 'n = 5',
	'u = ANY (array(SELECT key(g) FROM generate_series(1, 500) g))'
]) condition, pruned('SELECT id FROM @ WHERE ' || condition);
SET plan_cache_mode = force_generic_plan;
PREPARE q(uuid) AS SELECT id FROM f WHERE u = $1;
SELECT node(format('EXECUTE q(%L)', key(g))) -> 'Blocks Scanned' AS blocks FROM unnest('{5,-2,30000}'::int[]) g;
DEALLOCATE q;

-- A join's few keys are looked up too, also by workers.
CREATE TABLE chosen USING heap AS SELECT * FROM h WHERE id IN (5, 9000);
ANALYZE chosen;
SELECT keys, pruned.*, always_same(query) FROM unnest(ARRAY['u', 'b', 'c', 'n']) keys,
	format('SELECT a.id FROM @ a JOIN chosen USING (%s)', keys) query, pruned(query);
SET max_parallel_workers_per_gather = 1;
SET parallel_setup_cost = 0;
SET parallel_leader_participation = off;
SELECT plan -> 'Workers Launched' AS workers, plan -> 'Blocks Scanned' AS blocks
FROM node('SELECT count(*) FROM @ JOIN chosen USING (u)') plan;
SET max_parallel_workers_per_gather = 0;

-- Partitions without a filter are read, and a rewrite makes new filters.
CALL each('INSERT INTO @ (id, u) SELECT -g, key(g) FROM generate_series(1, 3000) g');
CALL each('DELETE FROM @ WHERE id = 6');
SELECT * FROM pruned('SELECT id FROM @ WHERE u IN (key(5), key(6))');
VACUUM FULL f;
SELECT * FROM pruned('SELECT id FROM @ WHERE u IN (key(5), key(6))');
SELECT * FROM flake.check_table('f');

DROP SCHEMA twins CASCADE;
