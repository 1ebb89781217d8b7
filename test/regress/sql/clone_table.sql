-- flake.clone_table: rows, definitions, the past and privileges.
SET client_min_messages = warning;
CREATE SCHEMA cloning;
SET search_path = cloning;
SET flake.partition_rows = 2048;
\getenv tests PG_ABS_SRCDIR
\i :tests/clones.psql
RESET client_min_messages;

-- Pages with deleted rows, inline rows, a dropped column and an added one.
CREATE TABLE t (id int, gone text, note text) USING flake;
INSERT INTO t SELECT i, 'x', 'note ' || i FROM generate_series(1, 6000) i;
ALTER TABLE t DROP gone, ADD added numeric DEFAULT 1.50;
ALTER TABLE t ALTER added SET DEFAULT 2;
DELETE FROM t WHERE id % 7 = 0;
UPDATE t SET note = 'changed' WHERE id < 4;
CREATE TABLE h USING heap AS TABLE t;
SELECT flake.clone_table('t', 'c');
SELECT same_rows('c', 'h'), shared_partitions('c'), pg_relation_size('c') / 8192 AS pages;

-- Each changes by itself.
DELETE FROM t WHERE id > 3000;
SELECT same_rows('c', 'h');
UPDATE c SET added = 0 WHERE id % 100 = 1;
UPDATE h SET added = 0 WHERE id % 100 = 1;
SELECT same_rows('c', 'h'), count(*), min(added) FROM t;
SELECT flake.clone_table('c', '"Clone of clone"');
VACUUM c;
SELECT same_rows('"Clone of clone"', 'h'), same_rows('c', 'h');
SELECT * FROM flake.check_table('c') UNION ALL SELECT * FROM flake.check_table('"Clone of clone"');

-- In the cloning transaction: own rows are copied, and the clone can be changed, indexed and rewritten.
BEGIN;
INSERT INTO c SELECT i FROM generate_series(10001, 13000) i;
INSERT INTO h SELECT i, NULL, 2 FROM generate_series(10001, 13000) i;
SELECT flake.clone_table('c', 'd');
TRUNCATE c;
SAVEPOINT s;
DELETE FROM d WHERE id < 5000;
INSERT INTO d SELECT generate_series(1, 3000);
ROLLBACK TO s;
SELECT same_rows('d', 'h');
CREATE UNIQUE INDEX ON d (id);
INSERT INTO d VALUES (7), (8) ON CONFLICT DO NOTHING RETURNING id;
DELETE FROM d WHERE id IN (7, 9);
DELETE FROM h WHERE id = 9;
SELECT flake.clone_table('d', 'e');
CLUSTER d USING d_id_idx;
SAVEPOINT s;
SELECT flake.clone_table('e', 'never');
ROLLBACK TO s;
DROP TABLE c, t;
SELECT same_rows('d', 'h'), same_rows('e', 'h');
COMMIT;
SELECT same_rows('d', 'h'), same_rows('e', 'h'), shared_partitions('e') > 0 AS shares;
SELECT * FROM flake.check_table('e');

-- Temporary and unlogged tables share nothing.
SELECT flake.clone_table('e', 'pg_temp.scratch');
ALTER TABLE scratch ADD n serial;
SELECT flake.clone_table('scratch', 'lasting');
ALTER TABLE lasting SET UNLOGGED;
SELECT flake.clone_table('lasting', 'unlogged');
SELECT same_rows('unlogged', 'scratch'), shared_partitions('unlogged'), relpersistence,
	pg_get_serial_sequence('unlogged', 'n') FROM pg_class WHERE oid = 'unlogged'::regclass;
DROP TABLE scratch;

-- All of a definition.
CREATE TABLE other (id int PRIMARY KEY);
INSERT INTO other VALUES (1);
CREATE TABLE orders (
	id bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5) PRIMARY KEY WITH (fillfactor = 80),
	n serial, parent bigint REFERENCES orders, other int REFERENCES other,
	code varchar(8) COLLATE "C" NOT NULL DEFAULT 'it''s' CHECK (code <> 'cloning.orders'),
	twice bigint GENERATED ALWAYS AS (n * 2) STORED, CONSTRAINT one_code EXCLUDE (n WITH =)
) USING flake WITH (autovacuum_enabled = off);
INSERT INTO orders (other) VALUES (1), (1);
ALTER TABLE orders ADD CONSTRAINT large CHECK (n > 1) NOT VALID, ALTER code SET STATISTICS 7,
	CLUSTER ON orders_pkey, REPLICA IDENTITY USING INDEX orders_pkey, ENABLE ROW LEVEL SECURITY;
CREATE INDEX by_code ON orders (lower(code)) WHERE n > 0;
CREATE STATISTICS orders_stats ON n, code FROM orders;
CREATE POLICY children ON orders USING (EXISTS (SELECT FROM other WHERE other.id = orders.other));
CREATE TRIGGER quiet BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
COMMENT ON TABLE orders IS 'a\b';
COMMENT ON COLUMN orders.code IS 'the code';
COMMENT ON INDEX by_code IS 'by code';
SELECT flake.set_options('orders', retention => '2 days');
SELECT flake.clone_table('orders', 'trial');
SELECT * FROM definition('trial');
INSERT INTO trial DEFAULT VALUES RETURNING *;
INSERT INTO orders DEFAULT VALUES RETURNING *;

-- Partitions, also one with other column numbers and one on heap.
CREATE TABLE events (day int NOT NULL, what text CHECK (what <> ''), PRIMARY KEY (day)) PARTITION BY RANGE (day);
CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (3000) USING flake;
CREATE TABLE late (what text CONSTRAINT events_what_check CHECK (what <> ''), day int NOT NULL) PARTITION BY LIST (day);
CREATE TABLE late_some PARTITION OF late FOR VALUES IN (3000, 3001) USING flake;
CREATE TABLE late_rest PARTITION OF late DEFAULT USING heap;
ALTER TABLE events ATTACH PARTITION late FOR VALUES FROM (3000) TO (MAXVALUE);
INSERT INTO events SELECT i, 'w' || i FROM generate_series(1, 4000) i;
SELECT flake.set_options('events', retention => '3 days');
SELECT flake.clone_table('events', 'replay');
SELECT relid, same_rows(relid, 'events') FROM pg_partition_tree('replay') WHERE level = 0;
SELECT relid, parentrelid, indexrelid::regclass, indisvalid
FROM pg_partition_tree('replay') JOIN pg_index ON indrelid = relid ORDER BY relid::text COLLATE "C";
SELECT flake.clone_table('events_1', 'alone');
SELECT * FROM definition('alone');

-- The past may break constraints that came later.
CREATE TABLE stock (item int, amount int) USING flake;
INSERT INTO stock VALUES (1, -1), (1, NULL), (2, 2);
SELECT flake.last_statement_id() AS loaded \gset
DELETE FROM stock WHERE item = 1;
ALTER TABLE stock ADD UNIQUE (item), ALTER amount SET NOT NULL, ADD CHECK (amount > 0), ADD CHECK (amount < 9);
TRUNCATE stock;
SELECT flake.clone_table('stock', 'before', flake.after(:loaded));
TABLE before;
SELECT * FROM definition('before');

\set VERBOSITY terse
SELECT flake.clone_table('stock', 'x', '-1 hour');
SELECT flake.clone_table('events', 'x', '-1 hour');
SELECT flake.clone_table('unlogged', 'x', '-0 sec');
SELECT flake.clone_table('stock', 'before');
SELECT flake.clone_table('h', 'x');
SELECT flake.clone_table('stock', 'a.b.c');
SELECT flake.clone_table('stock', 'nowhere.x');
SELECT flake.clone_table('stock', NULL);
SELECT flake.clone_table(0, 'x');
SET flake.as_of = '-1 s';
SELECT flake.clone_table('stock', 'x');
RESET flake.as_of;
BEGIN READ ONLY;
SELECT flake.clone_table('stock', 'x');
ROLLBACK;

-- Privileges.
CREATE ROLE regress_cloner;
CREATE ROLE regress_reader;
GRANT USAGE ON SCHEMA cloning TO regress_cloner, regress_reader;
GRANT SELECT (item) ON stock TO regress_cloner, regress_reader;
GRANT SELECT ON orders TO regress_cloner;
SET ROLE regress_cloner;
SELECT flake.clone_table('stock', 'x');
SELECT flake.clone_table('orders', 'x');
RESET ROLE;
GRANT SELECT (amount) ON stock TO regress_cloner;
SET ROLE regress_cloner;
SELECT flake.clone_table('stock', 'x');
RESET ROLE;
GRANT CREATE ON SCHEMA cloning TO regress_cloner;
SET ROLE regress_cloner;
SELECT flake.clone_table('stock', 'mine'), flake.clone_table('stock', 'ours', copy_grants => true);
SELECT relname, relowner::regrole, has_column_privilege('regress_reader', oid, 'item', 'SELECT') AS item,
	has_column_privilege('regress_reader', oid, 'amount', 'SELECT') AS amount
FROM pg_class WHERE oid IN ('mine'::regclass, 'ours'::regclass) ORDER BY 1;

-- The owner's code never runs with the cloner's rights.
CREATE FUNCTION who(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
$$ BEGIN IF current_user <> 'regress_cloner' THEN RAISE WARNING 'runs as another'; END IF; RETURN $1; END $$;
CREATE INDEX ON mine (who(item));
ALTER TABLE mine ADD CONSTRAINT asks CHECK (who(1) = 1);
ALTER TABLE ours ADD same int GENERATED ALWAYS AS (who(1)) STORED;
INSERT INTO mine VALUES (1, 1);
CREATE DOMAIN asking AS int CHECK (who(1) = 1);
CREATE TABLE constants (a asking[] DEFAULT '{1}', b int) USING flake;
CREATE POLICY one ON constants USING (a = '{1}');
SECURITY LABEL FOR flake ON TABLE constants IS '{"cluster_by":["cloning.who(b)"]}';
CREATE TABLE bounded (a asking) PARTITION BY LIST (a);
CREATE TABLE bounded_1 PARTITION OF bounded FOR VALUES IN (1) USING flake;
CREATE DOMAIN plain AS int;
CREATE TYPE boxed AS (a plain);
CREATE TABLE casts (a boxed CONSTRAINT filled CHECK (a::text <> '')) USING flake;
INSERT INTO casts VALUES ('(1)');
CREATE FUNCTION unbox(boxed) RETURNS text LANGUAGE sql RETURN '(' || who(1) || ')';
CREATE CAST (boxed AS text) WITH FUNCTION unbox;
SELECT flake.sequence_state('orders_n_seq');
SELECT flake.sequence_state('mine');
RESET ROLE;
SELECT flake.clone_table('constants', 'no_constants');
SELECT * FROM definition('no_constants');
SELECT flake.clone_table('bounded', 'x');
SELECT flake.clone_table('casts', 'no_casts', '0');
ALTER TABLE late_some OWNER TO regress_cloner;
CREATE INDEX asked ON late_some (who(day));
DROP TABLE events;
SELECT flake.undrop_table('events');
SELECT flake.clone_table('mine', 'inspected');
SELECT flake.clone_table('ours', 'x');

SET client_min_messages = warning;
DROP SCHEMA cloning CASCADE;
SELECT count(flake.purge(dropped_id => id)) > 0 AS purged FROM flake.dropped_tables WHERE schema_name = 'cloning';
DROP ROLE regress_cloner, regress_reader;
