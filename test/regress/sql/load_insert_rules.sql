-- A parallel INSERT ... SELECT does for each row what a serial one does, or leaves it to that.
CREATE SCHEMA load_insert_rules;
SET search_path = load_insert_rules;
SET flake.skew_handling = force;
SET flake.engine = force;
SET flake.partition_rows = 500;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;

CREATE TABLE heap_source AS SELECT id, 'v' || id % 30 AS t FROM generate_series(1, 3000) AS id;
CREATE TABLE source USING flake AS SELECT * FROM heap_source;

CREATE FUNCTION loaded(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || statement INTO plan;
	RETURN jsonb_path_query_first(plan, 'strict $.** ? (@.Operator == "Parallel Load").Rows');
END $$;

CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	detail text;
	count bigint;
BEGIN
	EXECUTE statement;
	GET DIAGNOSTICS count = ROW_COUNT;
	RETURN count;
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
	RETURN concat_ws(' ', SQLSTATE, SQLERRM, detail);
END $$;

-- The same table twice, under one name so that errors can be compared.
CREATE SCHEMA load_insert_heap;
CREATE TABLE load_insert_heap.t (
	gone int, id bigint NOT NULL UNIQUE CHECK (id <> 0), t varchar(4), price numeric(6, 1) DEFAULT 2.25,
	twice bigint GENERATED ALWAYS AS (id * 2) STORED, CONSTRAINT zero_last CHECK (1 / id + twice < 20000));
CREATE TABLE t (LIKE load_insert_heap.t INCLUDING ALL) USING flake;
ALTER TABLE load_insert_heap.t DROP gone;
ALTER TABLE t DROP gone;

SELECT query, ours, ours = outcome('INSERT INTO load_insert_heap.t (id, t) ' || replace(query, ' source', ' heap_source')) AS as_on_heap
FROM unnest(ARRAY[
	'SELECT nullif(id, 2222), t FROM source',
	'SELECT id - 2800, t FROM source',
	'SELECT id * 9, t FROM source',
	'SELECT nullif(id, 2900) * 9, t FROM heap_source',
	'SELECT id % 2999 + 1, t FROM source',
	'SELECT id, t || id / 2990 * 100 FROM source',
	'SELECT nullif(a.id, 77), b.t FROM source a JOIN source b USING (t) WHERE b.id = 17',
	'SELECT id, t FROM source']) AS query,
	outcome('INSERT INTO t (id, t) ' || query) AS ours \gx
SELECT count(*) AS differences FROM ((TABLE t EXCEPT ALL TABLE load_insert_heap.t) UNION ALL
	(TABLE load_insert_heap.t EXCEPT ALL TABLE t)) AS d;
SELECT loaded('INSERT INTO t (id, price) SELECT -id, id / 7.0 FROM source');
SET flake.engine = off;
SET enable_seqscan = off;
SELECT * FROM t WHERE id IN (-2999, 1501) ORDER BY id;
RESET enable_seqscan;
SET flake.engine = force;

-- Earlier rows of the transaction, savepoints, and a statement that reads its own target.
CREATE TABLE plain (id int, t text) USING flake;
BEGIN;
INSERT INTO plain VALUES (0, 'first');
SELECT loaded('INSERT INTO plain SELECT * FROM source');
SAVEPOINT before;
SELECT loaded('INSERT INTO plain SELECT id + 3001, t FROM plain');
ROLLBACK TO before;
SELECT loaded('INSERT INTO plain SELECT id + 3001, t FROM plain WHERE id < 1000');
INSERT INTO plain VALUES (4001, 'last');
COMMIT;
CREATE VIEW order_of_plain AS
SELECT count(*), count(*) FILTER (WHERE id < previous) AS out_of_order
FROM (SELECT id, lag(id) OVER (ORDER BY ctid) AS previous FROM plain) AS r;
TABLE order_of_plain;

-- One plan for many executions. It notices a new constraint.
TRUNCATE plain;
SET plan_cache_mode = force_generic_plan;
PREPARE copy_range(int, int) AS INSERT INTO plain SELECT id, t || $1 FROM source WHERE id BETWEEN $1 AND $2;
SELECT loaded(format('EXECUTE copy_range(%s, %s)', first, first + 999)) FROM generate_series(1, 3001, 1000) AS first;
TABLE order_of_plain;
ALTER TABLE plain ADD CONSTRAINT small CHECK (id < 10) NOT VALID;
EXECUTE copy_range(1, 3000);
ALTER TABLE plain DROP CONSTRAINT small;
RESET plan_cache_mode;

-- A sequence numbers the rows in their order.
CREATE TABLE numbered (n int GENERATED ALWAYS AS IDENTITY, id int, r float8 DEFAULT random()) USING flake;
SELECT loaded('INSERT INTO numbered (id) SELECT id FROM source');
SELECT count(*), count(*) FILTER (WHERE n = id) AS in_order, count(DISTINCT r) > 2900 AS varies FROM numbered;

-- A domain's constraint may do what parallel mode forbids.
CREATE FUNCTION is_text(t text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN t::int IS NULL; EXCEPTION WHEN invalid_text_representation THEN RETURN true; END $$;
CREATE DOMAIN word AS text CHECK (is_text(VALUE));
CREATE TABLE words (w word) USING flake;
SELECT loaded('INSERT INTO words SELECT t FROM heap_source WHERE id <= 2200');

-- What PostgreSQL inserts row by row comes in the order of the scan too.
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$;
CREATE VIEW checked AS SELECT * FROM plain WHERE id > 0 WITH CHECK OPTION;
CREATE FUNCTION fall_back(statement text, OUT loaded bigint, OUT count bigint, OUT out_of_order bigint)
LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE plain;
	loaded := loaded(statement);
	SELECT * INTO count, out_of_order FROM order_of_plain;
END $$;
SELECT * FROM fall_back('INSERT INTO plain SELECT id, md5(t) FROM source RETURNING id');
SELECT * FROM fall_back('INSERT INTO plain SELECT * FROM source ON CONFLICT DO NOTHING');
SELECT * FROM fall_back('INSERT INTO checked SELECT * FROM source');
SELECT * FROM fall_back('WITH w AS (INSERT INTO plain SELECT * FROM source RETURNING id) SELECT id FROM w LIMIT 1');
CREATE TRIGGER keep BEFORE INSERT ON plain FOR EACH ROW EXECUTE FUNCTION keep();
SELECT * FROM fall_back('INSERT INTO plain SELECT * FROM source');
DROP TRIGGER keep ON plain;

CREATE TABLE child (id bigint REFERENCES t (id)) USING flake;
INSERT INTO child SELECT id + 1 FROM source;
CREATE TABLE parted (id int) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parted FOR VALUES FROM (1) TO (3000) USING flake;
INSERT INTO part SELECT id FROM source;
SELECT loaded('INSERT INTO parted SELECT id FROM source WHERE id < 3000');
CREATE TEMPORARY TABLE passing (id int) USING flake;
SELECT loaded('INSERT INTO passing SELECT id FROM source');
SELECT loaded('CREATE TEMPORARY TABLE made USING flake AS SELECT id FROM source');
SELECT count(*), bool_and(id = n) AS in_order FROM (SELECT id, row_number() OVER (ORDER BY ctid) AS n FROM made) AS r;

-- A volatile function sees the rows inserted before its call.
CREATE FUNCTION rows_so_far() RETURNS int LANGUAGE plpgsql PARALLEL SAFE
AS $$ BEGIN RETURN (SELECT count(*) FROM plain); END $$;
TRUNCATE plain;
INSERT INTO plain SELECT rows_so_far() FROM generate_series(1, 4);
SELECT array_agg(id ORDER BY id) FROM plain;

-- A domain's check may be unsafe in parallel mode.
CREATE FUNCTION is_number(t text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN t::int > 0; EXCEPTION WHEN data_exception THEN RETURN false; END $$;
CREATE DOMAIN digits AS text CHECK (is_number(VALUE));
CREATE TABLE spelled (one digits, many digits[]) USING flake;
SELECT loaded('INSERT INTO spelled (one) SELECT id FROM source WHERE id <= 1200');
SELECT loaded($$INSERT INTO spelled (many) SELECT ('{' || id || '}')::digits[] FROM heap_source WHERE id <= 1200$$);

-- Privileges and row-level security.
CREATE ROLE regress_flake_loader;
GRANT USAGE ON SCHEMA load_insert_rules TO regress_flake_loader;
GRANT SELECT ON source TO regress_flake_loader;
GRANT INSERT (id) ON t, plain TO regress_flake_loader;
ALTER TABLE source ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON source USING (id <= 1200);
ALTER TABLE plain ENABLE ROW LEVEL SECURITY;
CREATE POLICY lower ON plain WITH CHECK (id <= 1100);
SET ROLE regress_flake_loader;
INSERT INTO t (id, t) SELECT id + 5000, t FROM source;
INSERT INTO t (id) SELECT id + 9000 FROM source;
SELECT loaded('INSERT INTO t (id) SELECT id + 5000 FROM source');
INSERT INTO plain (id) SELECT id FROM source;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA load_insert_rules, load_insert_heap CASCADE;
DROP ROLE regress_flake_loader;
