-- The planner picks an index where it wins, and plans small tables as it does heap's.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
SET flake.engine = auto;
CALL create_twins('id int PRIMARY KEY, scattered int, k int, s text, j json, p point');
ALTER TABLE f SET (autovacuum_enabled = off);
ALTER TABLE h SET (autovacuum_enabled = off);
CREATE INDEX ON f (scattered);
CREATE INDEX ON h (scattered);

-- The plan's nodes from the top down.
CREATE FUNCTION nodes(query text, twin text = 'f') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || replace(query, '@', twin) INTO plan;
	RETURN (SELECT string_agg(node #>> '{}', ', ') FROM jsonb_path_query(plan, 'strict $.**."Node Type"') node);
END $$;
CREATE TABLE queries USING heap AS SELECT * FROM unnest(ARRAY[
	'SELECT * FROM @ WHERE id = 77', 'SELECT * FROM @ WHERE id = -1', 'SELECT FROM @ WHERE id = 77 FOR KEY SHARE',
	'UPDATE @ SET k = 0 WHERE id = 77', 'SELECT sum(k) FROM @ WHERE id = 77',
	'SELECT * FROM @ WHERE scattered = 5', 'SELECT * FROM @ ORDER BY scattered LIMIT 10',
	'SELECT * FROM @ WHERE id < 6000', 'SELECT * FROM @ WHERE scattered < 6000',
	'DELETE FROM @ WHERE scattered < 6000', 'SELECT * FROM @ ORDER BY scattered',
	'SELECT s FROM @ JOIN generate_series(1, 5) n ON id = n', 'SELECT a.s, b.s FROM @ a JOIN @ b ON a.scattered = b.id',
	'SELECT min(id), max(scattered) FROM @', 'SELECT max(id) FROM @ WHERE k = 3']) query;
CREATE VIEW source AS
	SELECT g, (g::bigint * 7919 % 60000)::int AS scattered, g % 10 AS k, 's' || g % 1000 AS s
	FROM generate_series(1, 60000) g;

SELECT query AS differs_when_new FROM queries WHERE nodes(query) <> nodes(query, 'h');
CALL each('INSERT INTO @ SELECT * FROM source WHERE g <= 50');
SELECT query AS differs_when_tiny FROM queries WHERE nodes(query) <> nodes(query, 'h');

CALL each('INSERT INTO @ SELECT * FROM source WHERE g > 50');
SELECT flake.compact('f') IS NOT NULL AS compacted;
SELECT query, nodes(query) FROM queries;
CREATE TABLE unanalyzed USING heap AS SELECT query, nodes(query) FROM queries;
ANALYZE f;
SELECT query, nodes(query) AS after_analyze FROM unanalyzed WHERE nodes <> nodes(query);

-- Deleted extremes do not count. Where metadata cannot answer, an index finds them.
CALL each('DELETE FROM @ WHERE id IN (1, 60000)');
CALL each('UPDATE @ SET k = 0 WHERE id % 20 = 0');
SELECT nodes('SELECT min(id) FROM @'), same('SELECT min(id), max(id) FROM @');
CALL each('INSERT INTO @ (id) VALUES (0)');
SELECT nodes('SELECT min(id) FROM @'), same('SELECT min(id), max(id) FROM @');
CALL each('DELETE FROM @ WHERE id = 0');

-- Columns that depend on a grouped primary key.
SELECT query, nodes(query), same(query) FROM unnest(ARRAY[
	'SELECT id, s, k + 1, sum(scattered) FROM @ WHERE k = 1 GROUP BY id HAVING s < ''s2''',
	'SELECT count(*), s FROM @ WHERE k = 1 GROUP BY s, id, k']) query;
SELECT same('SELECT j::text FROM @ WHERE k = 1 GROUP BY id'),
	same('SELECT s = ''s1'' OR (k = 1 OR id < 9), count(*) FROM @ GROUP BY k = 1 OR id < 9, s = ''s1''');

-- An index gives the first groups early, but is no short cut if all of it must be read.
DROP INDEX f_scattered_idx;
CREATE INDEX ON f (s, scattered);
SELECT query, nodes(query) FROM unnest(ARRAY[
	'SELECT s, count(*) FROM @ GROUP BY s ORDER BY s LIMIT 2', 'SELECT s, count(*) FROM @ GROUP BY s ORDER BY s',
	'SELECT p FROM @ WHERE scattered = 5']) query;

SET enable_seqscan = off;
SELECT nodes('SELECT count(k) FROM @ WHERE id < 30000') ~ 'Index' AS uses_index, nodes('SELECT k FROM @');
RESET enable_seqscan;

-- A forced engine leaves to indexes what it cannot do, and the checks of foreign keys.
CREATE INDEX ON f USING gist (p) WHERE id < 100;
SET flake.engine = require;
SELECT query, nodes(query) FROM unnest(ARRAY[
	'SELECT * FROM @ WHERE id = 77', 'SELECT * FROM @ WHERE ctid = ''(1,1)''',
	'SELECT id FROM @ WHERE id < 100 ORDER BY p <-> ''(0,0)'' LIMIT 1']) query;
CREATE TABLE child (parent int) USING flake;
SET flake.engine = auto;
ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES f;
SET flake.engine = require;
BEGIN;
SELECT pg_stat_get_xact_numscans('f'::regclass) AS scans_before \gset
INSERT INTO child SELECT generate_series(2, 101);
SELECT pg_stat_get_xact_numscans('f'::regclass) - :scans_before AS table_scans;
COMMIT;

DROP SCHEMA twins CASCADE;
