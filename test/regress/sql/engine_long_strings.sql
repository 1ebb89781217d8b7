-- A join repeats a long string in every row of a batch. The stages above must not copy it whole.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int, s text COLLATE "C"');
CALL each($$INSERT INTO @ SELECT g, CASE WHEN g <= 2 THEN repeat(g::text, 50000) END
	FROM generate_series(1, 600) g$$);
CALL each('ANALYZE @');
SET flake.query_memory = '1MB';
SET join_collapse_limit = 1;
SET enable_mergejoin = off;
SET enable_nestloop = off;

-- The 600 rows have 30 MB.
SELECT name, same(query), (SELECT max(peak::int) < 12000
	FROM jsonb_path_query(node(query), '$.Operators[*]."Peak Memory"') peak) AS is_bounded
FROM (VALUES
	('sort', 'SELECT id, length(s), row_number() OVER (ORDER BY -id, s) FROM (%s) q'),
	('group', 'SELECT id, length(s), count(*) FROM (%s) q GROUP BY id, s'),
	('first', 'SELECT id, md5(s) FROM (SELECT DISTINCT ON (id) * FROM (%s) q ORDER BY id, s) d'),
	('first by', 'SELECT max(i), max(md5(s)) FROM
		(SELECT DISTINCT ON (id, s) id i, s, -id FROM (%s) q ORDER BY id, s, 3) d'),
	('join', 'SELECT c.id, q.s < c.s FROM (SELECT a.* FROM @ a, generate_series(1, 3)) c
		FULL JOIN (%s) q USING (id)')) v (name, shape),
	format(shape, 'SELECT a.id, b.s FROM @ a JOIN @ b ON a.id % 2 + 1 = b.id') query;

DROP SCHEMA twins CASCADE;
