-- Without workers, the leader appends whole batches if the table asks no more than NOT NULL.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
SET flake.skew_handling = auto;
SET max_parallel_workers_per_gather = 1;
SET flake.engine = force;
SET parallel_setup_cost = 1000;
CREATE TABLE source USING flake AS SELECT g AS id, md5(g::text) AS s FROM generate_series(1, 9000) g;
CREATE FUNCTION numbers(int) RETURNS SETOF int STABLE PARALLEL SAFE ROWS 10 LANGUAGE plpgsql AS
	'BEGIN RETURN QUERY SELECT generate_series(1, $1); END';

CREATE FUNCTION appended(command text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE replace(command, '@', 'h');
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || replace(command, '@', 'f') INTO plan;
	RETURN jsonb_path_query_first(plan, 'strict $.**."Rows Appended by Leader"', silent => true);
END $$;

CALL create_twins('id int NOT NULL, gone int, s text, m numeric(9,2) DEFAULT 1.5');
CALL each('ALTER TABLE @ DROP gone');
SELECT appended('INSERT INTO @ ' || query), same(), array(SELECT id FROM f) = array(SELECT id FROM h) AS in_order
FROM unnest(ARRAY[
	'SELECT id, s FROM source',
	'SELECT id, s, id / 7.0 FROM source WHERE id < 2060 OR id % 2048 = 0 OR id > 8500',
	'SELECT -id, nullif(left(s, 1), ''a'') FROM source ORDER BY s',
	'SELECT a.id, b.s FROM source a JOIN source b ON a.id = b.id + 1 ORDER BY 1',
	'SELECT g, g % 7 FROM numbers(3000) g',
	'SELECT g * 3 + 1, md5(lpad((g % 7 + 1)::text, 9, ''0'') || g) FROM numbers(3000) g'
]) query;

-- The command's count, errors and rollbacks are as on heap, also among rows that are still buffered.
BEGIN;
SELECT outcome('INSERT INTO @ ' || query), same() FROM unnest(ARRAY[
	'VALUES (0)',
	'SELECT id, s FROM source',
	'SELECT nullif(id, 8000), s FROM source',
	'SELECT 1 / (id - 8000), s FROM source',
	'SELECT id + 1, s FROM @'
]) query;
COMMIT;
SELECT same();

CREATE TABLE copy USING flake AS SELECT id FROM source ORDER BY s;
SELECT :ROW_COUNT AS count, array(TABLE copy) = array(SELECT id FROM source ORDER BY s) AS in_order;

-- PostgreSQL inserts the rows of a table with an index, a check or a generated column.
CREATE FUNCTION appended_to(columns text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	CALL create_twins(columns);
	RETURN appended('INSERT INTO @ SELECT id FROM source');
END $$;
SELECT columns, appended_to(columns), same() FROM unnest(ARRAY[
	'id int', 'id int UNIQUE', 'id int CHECK (id > 0)', 'id int, twice int GENERATED ALWAYS AS (id * 2) STORED'
]) columns;

DROP SCHEMA twins CASCADE;
