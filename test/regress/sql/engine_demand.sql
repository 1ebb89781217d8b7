-- A batch runs ahead of its consumer, but errors and effects come when they do on heap.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int, s text');
CALL each($$INSERT INTO @ SELECT g, CASE WHEN g = 3000 THEN 'bad' ELSE (g % 9)::text END FROM generate_series(1, 5000) g$$);

SELECT query, same_trace(query) FROM unnest(ARRAY[
	'SELECT 10 / (id - 100) FROM @', 'SELECT 10 / (id - 100) FROM @ LIMIT 99',
	'SELECT id FROM @ WHERE id > 50 AND 10 / (id - 100) < 5', 'SELECT s::int FROM @',
	'SELECT id FROM @ WHERE s::int = 1 LIMIT 300', 'SELECT EXISTS (SELECT FROM @ WHERE 10 / (id - 2) < 0)',
	'WITH c AS MATERIALIZED (SELECT 10 / (id - 9) FROM @) TABLE c LIMIT 3',
	'SELECT CASE WHEN id > 5 THEN (SELECT generate_series(1, 2)) END FROM @',
	'SELECT id FROM @ WHERE CASE WHEN id < 0 THEN current_setting(''no.such'')::int ELSE 1 END = id',
	'SELECT CASE WHEN id < 5 THEN 0 WHEN id > (SELECT id FROM h) THEN 1 END FROM @',
	'SELECT 10 / (id - 100) FROM @ ORDER BY 1 LIMIT 1', 'SELECT id FROM @ ORDER BY id DESC LIMIT 3 OFFSET 4998',
	'SELECT id / 10 FROM @ ORDER BY 1 DESC FETCH FIRST 2 ROWS WITH TIES',
	'SELECT n, l.* FROM generate_series(0, 3) n, LATERAL (SELECT id FROM @ ORDER BY id DESC LIMIT n) l',
	'SELECT n, (SELECT count(*) FROM @ WHERE s IN (n::text, ''bad'')) FROM generate_series(0, 3) n',
	'SELECT n, (SELECT max(CASE WHEN id > 1 THEN n::text END) FROM @ GROUP BY s = n::text LIMIT 1) FROM generate_series(0, 3) n'
]) query;

-- Inserting a row that was evaluated on demand leaves the next one's system columns alone.
CREATE TABLE copied (LIKE f) USING heap;
INSERT INTO copied SELECT * FROM f WHERE tableoid = 'f'::regclass AND random() < 2;
SELECT count(*) FROM copied;

-- Volatile calls keep their order and number.
CREATE SEQUENCE calls;
SELECT id, nextval('calls'), nextval('calls') FROM f WHERE nextval('calls') % 2 = 1 LIMIT 3;
SELECT currval('calls');
SELECT setval('calls', 1), count(*) FROM h;
SELECT sum(nextval('calls') * id), sum(nextval('calls')) FROM f;
SELECT setval('calls', 1), count(*) FROM h;
SELECT sum(nextval('calls') * id), sum(nextval('calls')) FROM h;

ALTER SEQUENCE calls RESTART;
SELECT sum((SELECT nextval('calls') + id * 0) * id), sum((SELECT nextval('calls') + id * 0)) FROM f;
ALTER SEQUENCE calls RESTART;
SELECT sum((SELECT nextval('calls') + id * 0) * id), sum((SELECT nextval('calls') + id * 0)) FROM h;

-- They see sorted rows in order, also where nothing else needs the sort.
SELECT same($$SELECT q.id, q.n - min(q.n) OVER () FROM
	(SELECT id, nextval('calls') n FROM @ WHERE id <= 50 ORDER BY id DESC) q JOIN @ USING (id)$$);
ALTER SEQUENCE calls RESTART;
SELECT sum(nextval('calls') * id) FROM (SELECT id FROM f WHERE id <= 3 ORDER BY id DESC) q;

-- A cursor goes backwards without SCROLL, as on heap.
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM f WHERE id % 1000 = 0;
FETCH 2 FROM c;
FETCH BACKWARD 3 FROM c;
FETCH 4 FROM c;
FETCH LAST FROM c;
FETCH ABSOLUTE 2 FROM c;
DECLARE ended CURSOR FOR SELECT id FROM f WHERE id % 2000 = 0;
FETCH ALL FROM ended;
FETCH BACKWARD ALL FROM ended;
DECLARE sorted CURSOR FOR SELECT id FROM f WHERE id < 4 ORDER BY id DESC;
FETCH ALL FROM sorted;
FETCH PRIOR FROM sorted;
FETCH FIRST FROM sorted;
SELECT setval('calls', 1);
DECLARE counting SCROLL CURSOR FOR SELECT id, nextval('calls') FROM f;
MOVE 100 IN counting;
FETCH PRIOR FROM counting;
SELECT currval('calls');
DECLARE top SCROLL CURSOR FOR SELECT nextval('calls') FROM f WHERE id <= 5 ORDER BY 1 LIMIT 2;
FETCH ALL FROM top;
MOVE ABSOLUTE 0 IN top;
FETCH ALL FROM top;
COMMIT;

DROP SCHEMA twins CASCADE;
