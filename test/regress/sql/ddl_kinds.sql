-- Changes and indexes on every kind of table, and at the limits of width.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/indexes.psql
\set ECHO all
-- Partitions: rows move between them, also to and from heap.
CALL each('CREATE TABLE @ (id int PRIMARY KEY, word text) PARTITION BY RANGE (id)');
CREATE TABLE f_low PARTITION OF f FOR VALUES FROM (MINVALUE) TO (1000) USING flake;
CREATE TABLE f_middle PARTITION OF f FOR VALUES FROM (1000) TO (2000) USING heap;
CREATE TABLE f_high (gone int, word text, id int NOT NULL) USING flake;
ALTER TABLE f_high DROP gone;
ALTER TABLE f ATTACH PARTITION f_high DEFAULT;
CREATE TABLE h_all PARTITION OF h DEFAULT USING heap;
CALL each('INSERT INTO @ SELECT i, i FROM generate_series(3, 3000, 3) i');
CALL each('UPDATE @ SET id = (id + 1000) % 3000 WHERE id % 2 = 0');
CALL each($$INSERT INTO @ SELECT generate_series(1, 3000, 50) ON CONFLICT (id) DO UPDATE SET word = 'met'$$);
CALL each('CREATE INDEX ON @ (word)');
SELECT same(), same_indexed($$SELECT * FROM @ WHERE word = 'met'$$), outcome('UPDATE @ SET id = 3 WHERE id = 2997');
CREATE TABLE f_top PARTITION OF f FOR VALUES FROM (2900) TO (MAXVALUE) USING flake;
CALL each('DELETE FROM @ WHERE id >= 2900');
CREATE TABLE f_top PARTITION OF f FOR VALUES FROM (2900) TO (MAXVALUE) USING flake;
SELECT same();

-- Inheritance.
CALL create_twins('id int, word text');
CREATE TABLE f_child (extra int) INHERITS (f) USING flake;
CREATE TABLE h_child (extra int) INHERITS (h) USING heap;
CALL each('INSERT INTO @ SELECT generate_series(1, 500); INSERT INTO @_child SELECT i, i, i FROM generate_series(400, 900) i');
CALL each($$UPDATE @ SET word = 'both' WHERE id % 2 = 0; DELETE FROM ONLY @ WHERE id > 450$$);
CALL each('ALTER TABLE @ ADD added int DEFAULT 1, ALTER id TYPE numeric');
SELECT same(), same('TABLE ONLY @'), same('TABLE @_child');
DROP TABLE f_child, h_child;

-- REFRESH CONCURRENTLY changes only the rows that differ.
CREATE MATERIALIZED VIEW f_view USING flake AS SELECT id, word FROM f;
CREATE MATERIALIZED VIEW h_view USING heap AS SELECT id, word FROM h;
CALL each('CREATE UNIQUE INDEX ON @_view (id)');
CREATE TABLE old_tids USING heap AS SELECT ctid AS tid FROM f_view;
CALL each($$DELETE FROM @ WHERE id <= 10; UPDATE @ SET word = 'new' WHERE id <= 20; INSERT INTO @ VALUES (0)$$);
CALL each('REFRESH MATERIALIZED VIEW CONCURRENTLY @_view');
SELECT same_indexed('SELECT * FROM @_view WHERE id < 100'), same('TABLE @_view');
SELECT count(*) AS kept FROM f_view JOIN old_tids ON f_view.ctid = tid WHERE word IS NOT NULL;
SELECT flake.purge('f_view') >= 0 AS purged;
SELECT same('TABLE @_view');
CALL each('INSERT INTO @ VALUES (0)');
SELECT outcome('REFRESH MATERIALIZED VIEW @_view');
DROP MATERIALIZED VIEW f_view, h_view;

-- ON COMMIT empties the indexes too.
CREATE TEMP TABLE emptied (id int PRIMARY KEY) USING flake ON COMMIT DELETE ROWS;
INSERT INTO emptied SELECT generate_series(1, 1000);
BEGIN;
INSERT INTO emptied SELECT generate_series(1, 1000);
DELETE FROM emptied WHERE id > 10;
SELECT count(*) FROM emptied;
COMMIT;
INSERT INTO emptied VALUES (1) RETURNING id;
DROP TABLE emptied;

-- Generated columns and row security, through an index.
CALL create_twins('id int GENERATED ALWAYS AS IDENTITY, owner name, size int GENERATED ALWAYS AS (length(owner)) STORED');
CALL each('CREATE INDEX ON @ (size)');
CALL each($$INSERT INTO @ (owner) SELECT (ARRAY['regress_flake_owner', 'other'])[i % 2 + 1] FROM generate_series(1, 600) i$$);
CREATE ROLE regress_flake_owner;
GRANT USAGE ON SCHEMA twins TO regress_flake_owner;
CALL each('GRANT ALL ON @ TO regress_flake_owner; ALTER TABLE @ ENABLE ROW LEVEL SECURITY');
CALL each('CREATE POLICY own ON @ USING (owner = current_user)');
CALL each($$UPDATE @ SET owner = 'nobody' WHERE id % 3 = 0$$);
SET ROLE regress_flake_owner;
SELECT same_indexed('SELECT * FROM @ WHERE size > 0'), outcome($$UPDATE @ SET owner = 'other'$$),
	outcome('DELETE FROM @ WHERE id < 300');
SELECT flake.debug_skip_rows('f', 1);
RESET ROLE;
SELECT same(), same_indexed('SELECT * FROM @ WHERE size = 6');
DROP OWNED BY regress_flake_owner;
DROP ROLE regress_flake_owner;

-- 1,600 columns.
SELECT string_agg(format('c%s smallint', i), ', ') AS columns, string_agg('i + ' || i, ', ') AS values
FROM generate_series(1, 1600) i \gset
CALL create_twins(:'columns');
CALL each('INSERT INTO @ SELECT ' || :'values' || ' FROM generate_series(0, 99) i');
CALL each('CREATE INDEX @_last ON @ (c1600, c1)');
CALL each('UPDATE @ SET c1600 = -c1 WHERE c1 % 7 = 0');
CALL each('CLUSTER @ USING @_last');
SELECT same(), same_indexed('SELECT * FROM @ WHERE c1600 < 0');

-- Large values.
CALL create_twins('id int PRIMARY KEY, body text');
CALL each('INSERT INTO @ SELECT i, repeat(md5(i::text), 200000) FROM generate_series(3, 1, -1) i');
CALL each($$UPDATE @ SET body = body || '!' WHERE id = 2$$);
CALL each('CREATE INDEX ON @ (md5(body))');
CLUSTER f USING f_pkey;
SELECT same_indexed('SELECT id, length(body), md5(body) FROM @ WHERE id > 0');

-- Scroll cursors over changed rows.
CALL create_twins('id int');
CALL each('INSERT INTO @ SELECT generate_series(1, 5000)');
CALL each('DELETE FROM @ WHERE id BETWEEN 3 AND 4998; INSERT INTO @ VALUES (0)');
BEGIN;
DECLARE both_ways SCROLL CURSOR FOR TABLE f;
FETCH LAST FROM both_ways;
DELETE FROM f;
FETCH BACKWARD ALL FROM both_ways;
ROLLBACK;
SELECT same('SELECT * FROM @ TABLESAMPLE SYSTEM (100)'), same('SELECT * FROM @ TABLESAMPLE BERNOULLI (100)');

DROP SCHEMA twins CASCADE;
