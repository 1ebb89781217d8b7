-- What a transaction sees of its own rows, and what savepoints take back.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
CALL create_twins('a int, b text');

-- Statements of one transaction share a partition, and load order is kept.
BEGIN;
CALL each($$INSERT INTO @ VALUES (3, 'three')$$);
SAVEPOINT kept;
CALL each($$INSERT INTO @ VALUES (1, NULL)$$);
RELEASE kept;
COPY f FROM STDIN;
2	two
\.
INSERT INTO h VALUES (2, 'two');
DO $$ BEGIN FOR i IN 4..100 LOOP CALL each(format('INSERT INTO @ VALUES (%s)', i)); END LOOP; END $$;
COMMIT;
SELECT same(), partition_rows();
SELECT * FROM f LIMIT 4;

-- An abort and a bad row leave nothing, even of partitions that were written.
SET flake.partition_rows = 10;
BEGIN;
CALL each('INSERT INTO @ SELECT generate_series(1, 35)');
SELECT same();
ROLLBACK;
COPY f FROM STDIN;
1	good
x	bad
\.
SELECT same();

-- A command does not see its own rows, however often it rescans. A volatile function does.
CALL each('TRUNCATE @');
CREATE FUNCTION count_of(tbl text) RETURNS bigint VOLATILE LANGUAGE plpgsql AS $$
DECLARE n bigint; BEGIN EXECUTE format('SELECT count(*) FROM %I', tbl) INTO n; RETURN n; END $$;
BEGIN;
CALL each('INSERT INTO @ SELECT generate_series(1, 7)');
CALL each('INSERT INTO @ SELECT a + 7 FROM @');
CALL each('INSERT INTO @ SELECT i, (SELECT count(*) FROM @ WHERE a <= i) FROM generate_series(15, 40) i');
CALL each($$INSERT INTO @ SELECT i, count_of('@') FROM generate_series(41, 45) i$$);
CALL each('WITH new AS (INSERT INTO @ VALUES (46) RETURNING a) INSERT INTO @ SELECT 47, count(*) FROM @, new');
COMMIT;
SELECT same();
SELECT * FROM f WHERE a IN (40, 41, 45, 47) ORDER BY a;

-- A cursor sees no later rows, even if they are in the same partition as earlier ones.
CALL each('TRUNCATE @');
BEGIN;
INSERT INTO f VALUES (1), (2);
DECLARE early CURSOR FOR SELECT a FROM f;
DECLARE held CURSOR WITH HOLD FOR SELECT a FROM f;
INSERT INTO f VALUES (3);
FETCH ALL early;
INSERT INTO f VALUES (4);
COMMIT;
FETCH ALL held;
CLOSE held;

-- Rolling back rows that are buffered, written, or in one partition with rows that stay.
CALL each('TRUNCATE @');
SET flake.skew_handling = off;
BEGIN;
CALL each('INSERT INTO @ SELECT generate_series(1, 3)');
SAVEPOINT buffered;
CALL each('INSERT INTO @ SELECT generate_series(101, 103)');
ROLLBACK TO buffered;
CALL each('INSERT INTO @ VALUES (4)');
SAVEPOINT written;
CALL each('INSERT INTO @ SELECT generate_series(201, 225)');
SAVEPOINT inner_one;
CALL each('INSERT INTO @ VALUES (301)');
RELEASE inner_one;
SELECT same();
ROLLBACK TO written;
SELECT same();
CALL each('INSERT INTO @ VALUES (5)');
COMMIT;
SELECT same(), partition_rows();
\connect
SET search_path = twins;
SELECT same(), array(SELECT a FROM f);

-- Row triggers fetch their rows by TID; deferred ones may insert at commit.
CALL create_twins('a int, b text');
CREATE TABLE f_log (event text) USING flake;
CREATE TABLE h_log (event text) USING heap;
CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO %I VALUES ($1)', TG_TABLE_NAME || '_log') USING TG_NAME || NEW;
	RETURN NEW;
END $$;
CREATE FUNCTION log_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO %I VALUES ($1)', TG_TABLE_NAME || '_log')
		USING (SELECT sum(a) || max(b) FROM new_rows);
	RETURN NULL;
END $$;
CALL each('CREATE TRIGGER before_row BEFORE INSERT ON @ FOR EACH ROW EXECUTE FUNCTION log_row()');
CALL each('CREATE TRIGGER after_row AFTER INSERT ON @ FOR EACH ROW EXECUTE FUNCTION log_row()');
CALL each('CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON @ INITIALLY DEFERRED
	FOR EACH ROW EXECUTE FUNCTION log_row()');
CALL each('CREATE TRIGGER all_rows AFTER INSERT ON @ REFERENCING NEW TABLE new_rows
	EXECUTE FUNCTION log_rows()');
CALL each($$INSERT INTO @ SELECT i, 'row ' || i FROM generate_series(1, 2500) i$$);
SELECT same(), same('TABLE @_log');

-- System columns.
CALL create_twins('a int');
BEGIN;
INSERT INTO f VALUES (1), (2)
RETURNING ctid, tableoid::regclass, xmin = pg_current_xact_id()::xid AS own, xmax, a;
SELECT a FROM f WHERE ctid = '(0,2)';
SELECT pg_current_xact_id()::xid AS writer \gset
COMMIT;
SELECT a, xmin = :'writer' AS by_writer FROM f
WHERE ctid IN ('(0,1)', '(0,2)', '(0,3)', '(0,0)', '(0,257)', '(4000000000,1)');

-- Scrolling over blocks and partitions.
SET flake.partition_rows = 3000;
CALL each('TRUNCATE @');
INSERT INTO f SELECT generate_series(1, 7000);
BEGIN;
SET LOCAL flake.engine = off;
DECLARE scrolled SCROLL CURSOR FOR SELECT a FROM f;
FETCH LAST scrolled;
MOVE BACKWARD 998 scrolled;
FETCH BACKWARD 3 scrolled;
FETCH ABSOLUTE 2049 scrolled;
FETCH PRIOR scrolled;
MOVE BACKWARD ALL scrolled;
FETCH NEXT scrolled;
MOVE ALL scrolled;
FETCH PRIOR scrolled;
COMMIT;
RESET flake.partition_rows;

-- Workers under Gather cannot see our rows, so the plan runs without them.
CREATE TABLE source USING heap AS SELECT generate_series(1, 2000) AS i;
ALTER FUNCTION count_of PARALLEL SAFE STABLE;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
CALL each('TRUNCATE @');
BEGIN;
INSERT INTO f VALUES (1), (2), (3);
SELECT min(count_of('f')), max(count_of('f')) FROM source;
SELECT count(*) FROM f;
COMMIT;
SELECT min(count_of('f')), max(count_of('f')) FROM source;
CREATE TABLE copied USING flake AS SELECT i FROM source UNION ALL SELECT a FROM f;
SELECT count(*), sum(i) FROM copied;

SET client_min_messages = warning;
DROP SCHEMA twins CASCADE;
