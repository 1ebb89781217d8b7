-- Streams on views and on partitioned tables.
CREATE SCHEMA stream_views;
SET search_path = stream_views;
SET default_table_access_method = flake;
CREATE TABLE customer (id int, gone int, name text, note text);
ALTER TABLE customer DROP gone;
CREATE TABLE orders (id int, customer int, amount numeric(8, 2));
CREATE TABLE sink () USING heap;
INSERT INTO customer VALUES (1, 'ann', 'a'), (2, 'bob', 'b');
INSERT INTO orders VALUES (10, 1, 5), (11, 2, 50);

CREATE VIEW staged AS SELECT left(md5(name), 6) AS hk, id, name FROM customer WHERE name <> 'hidden' ORDER BY note;
CREATE VIEW joined AS SELECT o.id, s.name, o.amount FROM orders o JOIN staged s ON s.id = o.customer;
CREATE VIEW united AS SELECT id, to_jsonb(c)::text AS what FROM customer c
	UNION ALL SELECT id, row_to_json(j)::text FROM joined j WHERE amount > 10;
SELECT flake.create_stream('s_' || v, v::regclass), flake.create_stream('a_' || v, v::regclass, true)
FROM unnest('{staged, joined, united}'::text[]) v;

-- A change that a view does not show is none.
UPDATE customer SET note = 'c' WHERE id = 1;
SELECT count(*) FROM s_staged UNION ALL SELECT count(*) FROM s_joined;
UPDATE customer SET name = 'rob' WHERE id = 2;
INSERT INTO customer VALUES (3, 'cy', NULL), (4, 'hidden', NULL), (5, 'brief', NULL);
INSERT INTO orders VALUES (12, 3, 70), (13, 1, 1), (14, 4, 1), (15, 5, 1);
UPDATE orders SET amount = 51 WHERE id = 11;
DELETE FROM orders WHERE id IN (10, 15);
DELETE FROM customer WHERE id = 5;
SELECT hk, id, name, metadata$action, metadata$isupdate FROM s_staged ORDER BY 2, 4;
SELECT id, name, amount, metadata$action, metadata$isupdate FROM s_joined ORDER BY 1, 4;
SELECT id, what, metadata$action, metadata$isupdate, regexp_replace(metadata$row_id, '[0-9a-f]{16}', 'x', 'g') AS row_id
FROM s_united ORDER BY 1, 3;
SELECT hk, id, name, metadata$action, metadata$isupdate FROM a_staged ORDER BY 2;
SELECT count(*), count(DISTINCT metadata$row_id) AS ids FROM a_staged;
SELECT id, name, amount FROM a_joined ORDER BY 1;
SELECT id FROM a_united ORDER BY 1;
SELECT (data).*, metadata$action
FROM flake.changes(NULL::joined, (SELECT offset_at FROM flake.streams WHERE stream = 's_joined'::regclass)) ORDER BY 1, 4;
SELECT flake.create_stream('initial', 'joined', show_initial_rows => true);
SELECT id, name, amount, metadata$action FROM initial ORDER BY 1;

-- A join keeps its last versions across a rewrite.
UPDATE customer SET name = 'in between' WHERE id = 2;
VACUUM FULL customer;
UPDATE customer SET name = 'last' WHERE id = 2;
SELECT name, metadata$action, metadata$isupdate FROM s_staged WHERE id = 2 ORDER BY 2;
SELECT name, metadata$action, metadata$isupdate FROM s_joined WHERE id = 11 ORDER BY 2;

-- The engine scans added rows, and knows how many there are.
CREATE TABLE landing (k int);
CREATE VIEW hashed AS SELECT k, md5(k::text) FROM landing;
INSERT INTO landing SELECT generate_series(1, 5000);
SELECT flake.create_stream('a_hashed', 'hashed', true);
INSERT INTO landing SELECT generate_series(1, 3000);
INSERT INTO landing VALUES (0);
TRUNCATE landing;
INSERT INTO landing VALUES (0);
INSERT INTO landing SELECT generate_series(1, 3000);
CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql SET flake.engine = force AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
	RETURN plan->0->'Plan';
END
$$;
SELECT plan->>'Node Type' AS node, plan->'Plan Rows' AS rows
FROM unnest(ARRAY['k, md5', '*']) list, plan_of(format('SELECT %s FROM a_hashed', list)) plan;
SET flake.engine = force;
SELECT count(*), sum(k), count(DISTINCT md5) FROM a_hashed;
SET flake.engine = off;
SELECT count(*), sum(k), count(DISTINCT md5) FROM a_hashed;
CREATE TABLE wide USING heap AS SELECT generate_series(1, 1000) AS k;
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SELECT plan_of('SELECT FROM a_hashed, (SELECT max(k) FROM wide) w WHERE k = max')::text ~ 'Gather' AS has_workers;
CREATE TABLE beside_workers AS SELECT count(*) FROM a_hashed, (SELECT max(k) FROM wide) w WHERE k = max;
COMMIT;
SELECT count, flake.stream_has_data('a_hashed') FROM beside_workers;
RESET flake.engine;

-- What is refused.
CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	detail text;
BEGIN
	EXECUTE 'CREATE VIEW v AS ' || query;
	CREATE VIEW above AS SELECT FROM v;
	PERFORM flake.create_stream('x', 'above');
	RETURN 'accepted';
EXCEPTION WHEN feature_not_supported THEN
	GET STACKED DIAGNOSTICS detail = pg_exception_detail;
	RETURN detail;
END
$$;
SELECT refusal(query) FROM unnest(ARRAY[
	'SELECT count(*) FROM orders', 'SELECT DISTINCT id FROM orders', 'SELECT rank() OVER () FROM orders',
	'TABLE orders LIMIT 1', 'SELECT FROM orders LEFT JOIN customer USING (id)', 'TABLE orders UNION TABLE orders',
	'TABLE orders EXCEPT ALL TABLE orders', 'SELECT random() FROM orders', 'SELECT FROM orders WHERE random() > 0',
	'SELECT FROM orders WHERE id IN (SELECT id FROM customer)', 'WITH w AS (TABLE orders) TABLE w',
	'SELECT generate_series(1, id) FROM orders', 'SELECT FROM orders, generate_series(1, id)', 'SELECT 1',
	'SELECT ctid AS place FROM orders', 'TABLE orders FOR UPDATE', 'SELECT FROM orders TABLESAMPLE system (1)',
	'SELECT FROM orders, sink']) query;

-- A view that is replaced.
CREATE OR REPLACE VIEW staged AS SELECT DISTINCT left(md5(name), 6) AS hk, id, name FROM customer;
SELECT count(*) FROM s_joined;
SELECT count(*) FROM a_staged;
CREATE OR REPLACE VIEW staged AS SELECT '' AS hk, id, '' AS name FROM orders;
SELECT count(*) FROM a_staged;
CREATE OR REPLACE VIEW staged AS SELECT '' AS hk, id, name FROM customer;
SELECT hk, id, name FROM a_staged ORDER BY 2;

-- Partitions come and go.
CREATE TABLE parts (k int, v text) PARTITION BY RANGE (k);
CREATE TABLE part0 PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (10) TO (20);
CREATE TABLE part9 PARTITION OF parts FOR VALUES FROM (90) TO (100);
INSERT INTO parts VALUES (1, 'stays'), (2, 'moves');
SELECT flake.create_stream('s_parts', 'parts'), flake.create_stream('a_parts', 'parts', true);
SET flake.retention = 0;
UPDATE parts SET k = 12 WHERE k = 2;
CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (20) TO (30);
INSERT INTO parts VALUES (21, 'new'), (22, 'brief');
DELETE FROM parts WHERE k = 22;
VACUUM part2;
CREATE TABLE part3 (v text, k int);
INSERT INTO part3 VALUES ('attached', 31), ('gone before', 32);
DELETE FROM part3 WHERE k = 32;
VACUUM part3;
ALTER TABLE parts ATTACH PARTITION part3 FOR VALUES FROM (30) TO (40);
UPDATE parts SET v = 'changed since' WHERE k = 31;
INSERT INTO parts VALUES (33, 'brief');
DELETE FROM parts WHERE k = 33;
VACUUM part3;
DROP TABLE part9;
RESET flake.retention;
SELECT k, v, metadata$action, metadata$isupdate FROM s_parts ORDER BY 1;
SELECT k, v FROM a_parts ORDER BY 1;
INSERT INTO sink SELECT FROM s_parts, a_parts;
SELECT count(*) FROM s_parts UNION ALL SELECT count(*) FROM a_parts;
ALTER TABLE parts DETACH PARTITION part0;
SELECT count(*) FROM s_parts;
DROP TABLE part1;
SELECT count(*) FROM a_parts;
INSERT INTO parts VALUES (23, 'unread');
DROP TABLE part2;
SELECT count(*) FROM a_parts;
SELECT flake.reset_stream('s_parts'), flake.reset_stream('a_parts');
CREATE TABLE part5 PARTITION OF parts FOR VALUES FROM (50) TO (60);
INSERT INTO parts VALUES (50, 'came and went');
DROP TABLE part5;
SELECT count(*) FROM s_parts;
SELECT count(*) FROM a_parts;
BEGIN;
SELECT count(*) FROM s_parts;
ALTER TABLE parts DETACH PARTITION part3;
INSERT INTO sink SELECT FROM s_parts;
ROLLBACK;
CREATE TABLE part4 PARTITION OF parts FOR VALUES FROM (40) TO (50) USING heap;
SELECT count(*) FROM s_parts;

-- Children, and a view that leaves them out.
CREATE TABLE parent (k int);
CREATE VIEW only_parent AS TABLE ONLY parent;
SELECT flake.create_stream('a_parent', 'parent', true), flake.create_stream('a_only', 'only_parent', true);
CREATE TABLE child (extra int) INHERITS (parent);
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (2, 2);
SELECT (SELECT sum(k) FROM a_parent) AS both, (SELECT sum(k) FROM a_only) AS one;

-- A table and its clone have the same ids, which a join must not take for one row.
SELECT flake.clone_table('child', 'sibling');
UPDATE sibling SET k = 3;
ALTER TABLE sibling INHERIT parent;
CREATE VIEW family AS SELECT k FROM parent, (SELECT FROM ONLY parent) one;
SELECT flake.create_stream('s_family', 'family');
DELETE FROM parent WHERE k > 1;
SELECT k, metadata$action FROM s_family ORDER BY 1;

-- Rows that are moved or restored into a new store are not new.
CREATE TABLE split (k int) PARTITION BY LIST (k);
CREATE TABLE split1 PARTITION OF split FOR VALUES IN (1);
CREATE TABLE split2 PARTITION OF split FOR VALUES IN (2);
SELECT flake.create_stream('a_split', 'split', true);
INSERT INTO split VALUES (1);
SELECT clock_timestamp() AS loaded \gset
TRUNCATE split2 \; UPDATE split SET k = 2;
CREATE TABLE split3 PARTITION OF split FOR VALUES IN (3) \; UPDATE split SET k = 3;
TRUNCATE split \; SELECT flake.restore_table('split', :'loaded');
SELECT k FROM a_split;

-- A clone's rows are, although they have their source's ids.
CREATE TABLE original AS VALUES (4);
ALTER TABLE original RENAME column1 TO k;
SELECT flake.clone_table('original', 'split4') \; ALTER TABLE split ATTACH PARTITION split4 FOR VALUES IN (4);
SELECT k FROM a_split ORDER BY 1;

-- A refresh replaces all rows.
CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM orders;
SELECT flake.create_stream('s_totals', 'totals'), flake.create_stream('a_totals', 'totals', true);
INSERT INTO orders VALUES (16);
REFRESH MATERIALIZED VIEW totals;
SELECT count, metadata$action, metadata$isupdate FROM s_totals ORDER BY 1;
SELECT count FROM a_totals;

SET client_min_messages = warning;
DROP SCHEMA stream_views CASCADE;
