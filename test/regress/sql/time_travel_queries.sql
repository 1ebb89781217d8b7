-- flake.at() wherever a table may stand, and what the planner may assume of the past.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/past.psql
\pset format unaligned
\pset tuples_only on
\set ECHO all
SET flake.partition_rows = 500;
CALL create_twins('k int, gone int, v text, n int');
CALL each('ALTER TABLE @ DROP gone');
CALL each($$INSERT INTO @ SELECT i, 'v' || i % 3, i % 10 FROM generate_series(1, 2000) i$$);
CALL each($$INSERT INTO @ VALUES (1, 'twin', NULL), (1, 'triplet', -1), (NULL, 'no key', 0)$$);
CALL mark('wild');
CALL each('DELETE FROM @ WHERE k IS NULL OR k > 20 OR length(v) > 2');
CALL each('ALTER TABLE @ ADD PRIMARY KEY (k), ALTER n SET NOT NULL, ADD CHECK (n >= 0)');
CALL mark('tame');
SELECT marked('wild') AS wild \gset

-- The past violates the constraints.
SET constraint_exclusion = on;
SELECT same_at('wild', query, 'force') FROM unnest(ARRAY[
	'SELECT * FROM @ t WHERE k = 1',
	'SELECT * FROM @ t WHERE n IS NULL',
	'SELECT * FROM @ t WHERE k IS NOT NULL AND v LIKE ''n%''',
	'SELECT * FROM @ t WHERE n < 0',
	'SELECT k, v, count(*) FROM @ t WHERE k < 3 GROUP BY k, v',
	'SELECT count(*) FROM (SELECT * FROM @ t) s WHERE k < 3 GROUP BY n, k, v ORDER BY v',
	'SELECT g FROM generate_series(1, 2) g LEFT JOIN @ t ON k = g',
	'SELECT g, v FROM generate_series(1, 2) g JOIN @ t ON k = g',
	'SELECT g FROM generate_series(1, 2) g WHERE g IN (SELECT k FROM @ t)',
	'SELECT a.v, b.v FROM @ a JOIN @ b USING (k) WHERE k = 1',
	'SELECT k FROM @ a WHERE k + 5000 NOT IN (SELECT k FROM @ b)',
	'SELECT min(k), max(k), count(k), count(*) FROM @ t']) query;
SHOW constraint_exclusion;
RESET constraint_exclusion;

-- Forms of query
SELECT same_at('wild', query, 'force') FROM unnest(ARRAY[
	'SELECT t FROM @ t WHERE k < 5',
	'SELECT a, b, n FROM @ t(a, b) WHERE a < 5',
	'WITH c AS MATERIALIZED (SELECT * FROM @ t) SELECT * FROM c WHERE k < 5',
	'SELECT k FROM @ t WHERE k < 5 UNION ALL SELECT n FROM @ t WHERE k = 7',
	'SELECT k, (SELECT max(k) FROM @ b WHERE b.n = a.n) FROM @ a WHERE k < 5',
	'SELECT j FROM (@ t FULL JOIN (VALUES (1), (-1)) x(k) USING (k)) j WHERE k < 2',
	'SELECT k, v FROM @ t ORDER BY k DESC NULLS LAST LIMIT 3',
	'SELECT v, rank() OVER (ORDER BY v) FROM @ t WHERE k = 1']) query;
SELECT count(*) FROM flake.at(point => :'wild', tbl => NULL::f);
SELECT count(*) FROM flake.at(NULL::f, (SELECT min(at) FROM marks));
SELECT count(*) FROM (SELECT * FROM flake.at(NULL::f, :'wild') EXCEPT SELECT * FROM f) lost;
SELECT count(*) FROM flake.at(NULL::f, :'wild') old JOIN f USING (k);
SELECT count(*) FROM f TABLESAMPLE flake.past(:'wild');
COPY (SELECT * FROM flake.at(NULL::f, :'wild') WHERE n IS NULL) TO stdout;
CREATE TABLE copied AS SELECT * FROM flake.at(NULL::f, :'wild');
INSERT INTO copied SELECT * FROM flake.at(NULL::f, :'wild') WHERE k = 1;
SELECT count(*) FROM copied;
MERGE INTO copied USING flake.at(NULL::f, :'wild') old ON old.v = copied.v AND old.n = -1
WHEN MATCHED THEN DELETE;
WITH gone AS (DELETE FROM copied WHERE v IN (SELECT v FROM flake.at(NULL::f, now())) RETURNING k)
SELECT (SELECT count(*) FROM copied), count(*) FROM gone;
CREATE FUNCTION inlined(p flake.point) RETURNS SETOF f STABLE LANGUAGE sql
	AS 'SELECT * FROM flake.at(NULL::f, p)';
SELECT name, count(*) FROM marks, inlined(at) GROUP BY name ORDER BY name;
SET plan_cache_mode = force_generic_plan;
PREPARE counting(flake.point) AS SELECT count(*) FROM flake.at(NULL::f, $1);
EXECUTE counting(:'wild');
EXECUTE counting(now());
RESET plan_cache_mode;

-- The past cannot change, so to read it conflicts with no writer.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT same_at('wild');
SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND relation = 'f'::regclass;
COMMIT;

-- Where it stays a function
SELECT * FROM flake.at(NULL::f, :'wild') WITH ORDINALITY WHERE k IS NULL;
SELECT flake.at(NULL::f, :'wild') LIMIT 1;
CREATE FUNCTION atomic_count(p flake.point) RETURNS bigint
	RETURN (SELECT count(*) FROM flake.at(NULL::f, p));
SELECT atomic_count(:'wild');
CREATE TABLE asked (at timestamptz);
CREATE RULE answer AS ON INSERT TO asked DO INSTEAD SELECT count(*) FROM flake.at(NULL::f, NEW.at);
INSERT INTO asked VALUES (:'wild');

-- It is a scan that prunes, and a truncated table's past has its own size.
CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql SET flake.engine = force AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
	RETURN plan -> 0 -> 'Plan';
END $$;
SELECT p -> 'Partitions Total', p -> 'Partitions Scanned', jsonb_path_query(p, 'strict $.**.Point')
FROM plan_of($$SELECT * FROM flake.at(NULL::f, marked('wild')) WHERE k BETWEEN 600 AND 700$$) p;
CREATE TABLE big USING flake AS SELECT generate_series(1, 20000) k;
SELECT clock_timestamp() AS filled \gset
TRUNCATE big;
SELECT plan_of(format('SELECT * FROM flake.at(NULL::big, %s)', point)) -> 'Plan Rows'
FROM unnest(ARRAY[quote_literal(:'filled'), 'now()']) point;
SELECT plan_of(format('SELECT * FROM flake.at(NULL::big, %L) WHERE k > 15000', :'filled'))
	-> 'Plan Rows' BETWEEN '4000' AND '6000';

-- A point for each row, in views that can be printed and read again
CREATE VIEW by_version AS
	SELECT x.inserted, count(*), max(t.v) FROM flake.versions('f') x,
		flake.at(NULL::f, x.committed_at) t(key) JOIN (VALUES (1)) one(key) USING (key)
	GROUP BY x.committed_at, x.inserted ORDER BY x.committed_at;
CREATE VIEW whole_rows AS
	SELECT name, t FROM marks, flake.at(NULL::f, at) t WHERE k = 1 ORDER BY name, v;
CREATE VIEW fixed AS SELECT count(b) FROM flake.at(NULL::f, marked('wild')) t(a, b);
CREATE MATERIALIZED VIEW stored AS SELECT count(*) FROM flake.at(NULL::f, marked('wild'));
SET flake.engine = off;
TABLE by_version;
SET flake.engine = force;
TABLE by_version;
SELECT name, (SELECT count(*) FROM flake.at(NULL::f, at) a JOIN flake.at(NULL::f, at) b USING (k))
FROM marks;
RESET flake.engine;
TABLE whole_rows;
SELECT name, t FROM marks, flake.at(NULL::big, :'filled'::timestamptz + 0 * (at - at)) t WHERE k = 1;
SELECT rows_of(rtrim(pg_get_viewdef(v), ';')) = rows_of('TABLE ' || v),
	pg_get_viewdef(v) LIKE '%TABLESAMPLE flake.past%'
FROM unnest('{by_version,whole_rows,fixed,stored}'::regclass[]) v;
DROP VIEW whole_rows;

-- Its rows cannot be locked or changed.
CREATE VIEW old_rows AS SELECT * FROM flake.at(NULL::f, marked('wild'));
SELECT error_of(command) FROM unnest(ARRAY[
	'SELECT * FROM flake.at(NULL::f, now()) FOR UPDATE',
	'SELECT * FROM flake.at(NULL::f, now()) t FOR SHARE OF t',
	'SELECT * FROM old_rows FOR KEY SHARE',
	'DELETE FROM old_rows',
	'SELECT * FROM h JOIN old_rows USING (k) FOR UPDATE OF h']) command;
CREATE FUNCTION delete_current() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	c CURSOR FOR SELECT * FROM flake.at(NULL::f, marked('wild'));
BEGIN
	OPEN c;
	MOVE c;
	DELETE FROM f WHERE CURRENT OF c;
END $$;
SELECT error_of(format('SELECT rows_of(''SELECT delete_current()'', %L)', engine))
FROM unnest('{off,force}'::text[]) engine;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT * FROM flake.at(NULL::f, :'wild');
FETCH LAST c;
FETCH BACKWARD 1 c;
COMMIT;
UPDATE f SET v = old.v FROM old_rows old WHERE old.k = f.k AND old.n IS NULL RETURNING f.*;

-- Privileges: the caller's, or in a view its owner's
CREATE ROLE regress_flake_traveller;
GRANT USAGE ON SCHEMA twins TO regress_flake_traveller;
GRANT SELECT ON marks, fixed, old_rows TO regress_flake_traveller;
CREATE FUNCTION attempts() RETURNS SETOF text LANGUAGE sql AS $$
	SELECT error_of(query) FROM unnest(ARRAY[
		'SELECT count(*) FROM flake.at(NULL::f, now())',
		'SELECT k FROM marks, flake.at(NULL::f, at)',
		'SELECT k FROM flake.at(NULL::f, now()) WHERE v IS NULL',
		'SELECT (SELECT v) FROM marks, flake.at(NULL::f, at)',
		'SELECT t FROM flake.at(NULL::f, now()) t',
		'SELECT j FROM (flake.at(NULL::f, now()) CROSS JOIN marks) j',
		'SELECT 1 FROM flake.at(NULL::f, now()) JOIN (SELECT 1 n) x USING (n)',
		'SELECT flake.at(NULL::f, now())',
		'SELECT flake.versions(''f'')']) query
$$;
SET ROLE regress_flake_traveller;
SELECT * FROM attempts();
TABLE fixed;
RESET ROLE;
GRANT SELECT (k) ON f TO regress_flake_traveller;
SET ROLE regress_flake_traveller;
SELECT * FROM attempts();
RESET ROLE;
GRANT SELECT ON f TO regress_flake_traveller;
ALTER TABLE f ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON f USING (n = 3);
SET ROLE regress_flake_traveller;
SELECT * FROM attempts() a WHERE a <> 'ok';
SELECT count(*), atomic_count(:'wild'), (SELECT count(*) FROM old_rows)
FROM flake.at(NULL::f, :'wild');
SELECT name, count(*) FROM marks, flake.at(NULL::f, at) GROUP BY name ORDER BY name;
RESET ROLE;
SET client_min_messages = warning;
DROP TABLE f, h CASCADE;
CALL forget_marks();

-- Partitions: a young one is empty, and rows may have left the default one.
SELECT clock_timestamp() AS unborn \gset
CREATE TABLE f (k int, v text) PARTITION BY RANGE (k);
CREATE TABLE h (k int, v text) USING heap;
CREATE TABLE f_low PARTITION OF f FOR VALUES FROM (0) TO (100) PARTITION BY HASH (k);
CREATE TABLE f_low_0 (v text, k int) USING flake;
ALTER TABLE f_low ATTACH PARTITION f_low_0 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE f_rest PARTITION OF f DEFAULT USING flake;
CALL each($$INSERT INTO @ SELECT i, 'v' || i FROM generate_series(1, 300) i$$);
CALL mark('two');
BEGIN;
DELETE FROM f WHERE k >= 200;
CREATE TABLE f_high PARTITION OF f FOR VALUES FROM (200) TO (400) USING flake;
INSERT INTO f SELECT * FROM h WHERE k >= 200;
SELECT same_at('two');
COMMIT;
CALL each('DELETE FROM @ WHERE k % 2 = 0');
CALL mark('three');
ALTER TABLE f_low_0 ADD CHECK (k % 2 = 1);
SELECT all_marks(), version_list(), workers_agree();
SELECT same_at('two', 'SELECT * FROM @ t WHERE k = 250'),
	same_at('two', 'SELECT * FROM @ t WHERE k % 2 = 0 AND k < 10');
SELECT name, count(*) FROM marks, flake.at(NULL::f, at) GROUP BY name ORDER BY name;
SELECT error_of(format('SELECT * FROM flake.at(NULL::f, %L)', :'unborn'));
SELECT error_of($$SELECT * FROM flake.at(NULL::f_high, marked('two'))$$);
CREATE TABLE f_heap PARTITION OF f FOR VALUES FROM (400) TO (500) USING heap;
SELECT error_of('SELECT * FROM flake.at(NULL::f, now())'), error_of('SELECT version_list()');

-- Inheritance
CREATE TABLE parent (k int) USING flake;
INSERT INTO parent VALUES (1);
SELECT clock_timestamp() AS childless \gset
CREATE TABLE child (v text) INHERITS (parent) USING flake;
INSERT INTO child VALUES (2, 'two');
SELECT (SELECT sum(k) FROM flake.at(NULL::parent, :'childless')), sum(k), version_list('parent')
FROM flake.at(NULL::parent, now());

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_traveller;
