-- Mirrors that are fed only by streams stay equal to their sources, through random changes and
-- maintenance. Triggers log the inserted rows, as the oracle for append-only streams.
CREATE SCHEMA stream_mirror;
SET search_path = stream_mirror;
SET client_min_messages = warning;
SET default_table_access_method = flake;
SET flake.partition_rows = 2048;
SET flake.retention = 0;
SET work_mem = '64kB';
CREATE SEQUENCE ids;
CREATE TABLE a (id bigint DEFAULT nextval('ids'), k int, v text);
CREATE INDEX a_k ON a (k);
CREATE TABLE b (id bigint DEFAULT nextval('ids'), k int, v text) PARTITION BY RANGE (k);
CREATE TABLE b_low PARTITION OF b FOR VALUES FROM (0) TO (500);
CREATE TABLE b_high PARTITION OF b DEFAULT;
CREATE VIEW staged AS SELECT id, k / 2 AS k, md5(v) AS v FROM a WHERE k % 3 > 0;
CREATE VIEW joined AS SELECT x.id + y.id AS id, k, x.v || y.v AS v FROM staged x JOIN b y USING (k);
CREATE VIEW united AS TABLE b UNION ALL (TABLE joined UNION ALL TABLE staged ORDER BY 1)
	UNION ALL SELECT x.id, y.k, z.v FROM b x, (TABLE a UNION ALL TABLE b) y, LATERAL (SELECT v FROM a WHERE a.k = y.k) z
	WHERE x.id = y.id + 1 AND x.k < 100;
INSERT INTO a (k, v) SELECT i % 1000, i FROM generate_series(1, 2500) i;
INSERT INTO b (k, v) SELECT i * 3, i FROM generate_series(1, 300) i;
SELECT flake.set_options('a', cluster_by => '{k}', auto_cluster => false), flake.set_options('b', cluster_by => '{v}', auto_cluster => false);

CREATE TABLE sources (name text) USING heap;
INSERT INTO sources VALUES ('a'), ('b'), ('staged'), ('joined'), ('united');
SELECT count(flake.create_stream('s_' || name, name::regclass, show_initial_rows => true)) FROM sources;
SELECT format('CREATE TABLE m_%s USING heap AS SELECT id, k, v, metadata$row_id AS row_id FROM s_%1$s', name) FROM sources \gexec
SELECT flake.create_stream('appended', 'a', true);
CREATE TABLE logged (LIKE a) USING heap;
CREATE TABLE received (LIKE a) USING heap;
CREATE FUNCTION log_rows() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO logged TABLE added; RETURN NULL; END';
CREATE TRIGGER log_rows AFTER INSERT ON a REFERENCING NEW TABLE AS added EXECUTE FUNCTION log_rows();

CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);
CREATE FUNCTION some_command(step int) RETURNS text LANGUAGE sql
RETURN format((ARRAY[
	'INSERT INTO %1$s (k, v) VALUES (%2$s, ''one'')',
	'INSERT INTO %1$s (k, v) SELECT (%2$s + i * 7) %% 1000, i FROM generate_series(1, 150) i',
	'UPDATE %1$s SET v = left(v, 5) || %2$s WHERE k BETWEEN %2$s AND %2$s + 60',
	'UPDATE %1$s SET k = (k + 333) %% 1000 WHERE id %% 23 = %2$s %% 23',
	'UPDATE %1$s SET v = v WHERE id %% 5 = 0',
	'DELETE FROM %1$s WHERE id %% 11 = %2$s %% 11',
	'MERGE INTO %1$s t USING generate_series(%2$s, %2$s + 20) i ON k = i '
		'WHEN MATCHED THEN UPDATE SET v = NULL WHEN NOT MATCHED THEN INSERT (k, v) VALUES (i, ''merged'')',
	'DO $$BEGIN INSERT INTO %1$s (k) SELECT generate_series(1, 99); DELETE FROM %1$s WHERE k < 300; '
		'RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END$$',
	'DO $$BEGIN INSERT INTO %1$s (k) SELECT generate_series(1, 99); UPDATE %1$s SET v = ''u'' WHERE k < 20; '
		'DELETE FROM %1$s WHERE k BETWEEN 10 AND 30; END$$',
	'DO $$BEGIN PERFORM flake.compact(''%1$s''); END$$', 'VACUUM %1$s', 'VACUUM FULL %1$s', 'CLUSTER a USING a_k',
	'DO $$BEGIN INSERT INTO a (k) VALUES (%2$s); UPDATE a SET v = ''c'' WHERE k = %2$s; CLUSTER a USING a_k; END$$',
	'DO $$BEGIN PERFORM flake.recluster(''%1$s''); END$$',
	'DO $$BEGIN UPDATE %1$s SET v = ''r'' WHERE k < 9; PERFORM flake.recluster(''%1$s''); DELETE FROM %1$s WHERE k < 5; END$$',
	'TRUNCATE %1$s'])[CASE WHEN step % 47 = 20 THEN 17 ELSE 1 + pick(16) END], (ARRAY['a', 'b'])[1 + pick(2)], pick(1000));

CREATE PROCEDURE follow(name text) LANGUAGE plpgsql AS $$
DECLARE
	wrong bigint;
BEGIN
	EXECUTE format('DELETE FROM m_%s m USING s_%1$s s WHERE metadata$action = ''DELETE'' AND row_id = metadata$row_id '
		'AND (m.id, m.k, m.v) IS NOT DISTINCT FROM (s.id, s.k, s.v)', name);
	EXECUTE format('INSERT INTO m_%s SELECT id, k, v, metadata$row_id FROM s_%1$s WHERE metadata$action = ''INSERT''', name);
	EXECUTE format('SELECT count(*) FROM (SELECT FROM (SELECT id, k, v, 1 AS n FROM m_%s UNION ALL SELECT *, -1 FROM %1$s) x '
		'GROUP BY id, k, v HAVING sum(n) <> 0) y', name) INTO wrong;

	-- Without row ids, the stream is read by another plan.
	EXECUTE format('SELECT $1 + count(*) FROM (SELECT id, k, v, metadata$action FROM s_%s EXCEPT ALL '
		'SELECT id, k, v, metadata$action FROM s_%1$s WHERE metadata$row_id <> '''') x', name) INTO wrong USING wrong;
	EXECUTE format('SELECT $1 + abs((SELECT count(*) FROM s_%s) - (SELECT count(metadata$row_id) FROM s_%1$s))', name) INTO wrong USING wrong;
	IF wrong > 0 THEN
		RAISE 'the mirror of % differs in % rows', name, wrong;
	END IF;
END
$$;

SELECT setseed(0.25);
\set ECHO none
SELECT some_command(step),
	CASE WHEN pick(5) = 0 THEN format('CALL follow(%L)', (ARRAY['a', 'b', 'staged', 'joined', 'united'])[1 + pick(5)]) END,
	CASE WHEN pick(12) = 0 THEN 'INSERT INTO received SELECT id, k, v FROM appended' END
FROM generate_series(1, 150) step \gexec
\set ECHO all
SELECT format('CALL follow(%L)', name) FROM sources \gexec
INSERT INTO received SELECT id, k, v FROM appended;
SELECT (SELECT count(*) > 500 FROM logged) AS has_rows, (SELECT count(*) > 100 FROM m_joined) AS has_joined_rows, count(*) AS differences
FROM ((TABLE logged EXCEPT ALL TABLE received) UNION ALL (TABLE received EXCEPT ALL TABLE logged)) x;
SELECT count(*) = count(DISTINCT row_id) AS ids_are_unique FROM m_united;

DROP SCHEMA stream_mirror CASCADE;
