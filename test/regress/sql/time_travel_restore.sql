-- flake.restore_table() writes only the difference, and checks every constraint on the result.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/past.psql
\pset format unaligned
\pset tuples_only on
\set ECHO all
SET flake.partition_rows = 500;
CREATE FUNCTION restore(name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM flake.restore_table('f', marked(name));
	ASSERT rows_of('TABLE f') = rows_of('TABLE at_' || name);
	DELETE FROM h;
	EXECUTE 'INSERT INTO h TABLE at_' || name;
	RETURN same();
END $$;
CREATE FUNCTION last_version() RETURNS text LANGUAGE sql AS $$
	SELECT substring(version_list() FROM '[^ ]*$')
$$;

CALL create_twins('k int PRIMARY KEY, v text, n numeric');
CALL each($$INSERT INTO @ SELECT i, 'v' || i % 7, i / 8.0 FROM generate_series(1, 1200) i$$);
CALL each('INSERT INTO @ VALUES (0, NULL, NULL)');
CALL mark('good');
UPDATE f SET v = 'oops' WHERE k % 100 = 0;
SELECT flake.restore_table('f', flake.before(flake.last_statement_id()));
SELECT same(), last_version();
SELECT restore('good');
SELECT version_list();

-- Restored rows keep their identity, so there is no net change.
SELECT metadata$action, metadata$isupdate, count(*)
FROM flake.changes(NULL::f, (SELECT committed_at FROM flake.versions('f') OFFSET 2 LIMIT 1))
GROUP BY 1, 2 ORDER BY 1;
SELECT count(*) FROM flake.changes(NULL::f, marked('good'));

-- After compaction and rewrites, rows that are as they were stay untouched.
CALL each('DELETE FROM @ WHERE k BETWEEN 100 AND 299');
CALL each('UPDATE @ SET n = n + 0.000000000000000000000000 WHERE k = 5');
CALL each('UPDATE @ SET v = v WHERE k < 5');
CALL each($$INSERT INTO @ VALUES (5000, 'new', 1)$$);
CALL mark('bad');
VACUUM f;
SELECT restore('good');
SELECT last_version();
CALL alter_all('ADD d int DEFAULT 7');
CLUSTER f USING f_pkey;
SELECT restore('bad');
SELECT last_version();
TRUNCATE f;
SELECT restore('good');
SELECT last_version(), all_marks();
SET enable_seqscan = off;
SELECT same('SELECT * FROM @ WHERE k BETWEEN 95 AND 105');
RESET enable_seqscan;
SELECT * FROM flake.check_table('f');

-- Reclustering gives rows new numbers in the same store.
SELECT flake.set_options('f', cluster_by => '{v}', auto_cluster => false);
SELECT flake.recluster('f') > 0;
SELECT ctid <> (SELECT ctid FROM f TABLESAMPLE flake.past(committed_at) WHERE k = 700)
FROM f, (SELECT max(committed_at) committed_at FROM flake.versions('f')) v WHERE k = 700;
SELECT restore('bad');
SELECT last_version(), all_marks();
SELECT flake.reset_options('f', 'cluster_by');

-- It undoes this transaction's changes too, and can be rolled back.
BEGIN;
DELETE FROM f WHERE k < 10;
INSERT INTO f SELECT generate_series(2000, 2600);
SELECT restore('good');
SAVEPOINT s;
SELECT restore('bad');
ROLLBACK TO s;
SELECT same();
TRUNCATE f;
INSERT INTO f VALUES (1);
SELECT restore('bad');
COMMIT;
SELECT same();

-- Constraints that were added since
CREATE DOMAIN amount AS int;
CREATE TABLE c (k int, v int, a amount) USING flake;
INSERT INTO c VALUES (1, 1, 1), (1, NULL, 1), (2, -1, -1);
SELECT clock_timestamp() AS wild \gset
DELETE FROM c WHERE v IS DISTINCT FROM 1;
SELECT error_of(format('%s; SELECT flake.restore_table(''c'', %L); SET CONSTRAINTS ALL IMMEDIATE',
	change, :'wild'))
FROM unnest(ARRAY['ALTER TABLE c ADD UNIQUE (k)',
	'ALTER TABLE c ADD UNIQUE (k) DEFERRABLE INITIALLY DEFERRED',
	'ALTER TABLE c ADD EXCLUDE (k WITH =)',
	'ALTER TABLE c ALTER v SET NOT NULL',
	'ALTER TABLE c ADD CHECK (v > 0)',
	'ALTER DOMAIN amount ADD CHECK (VALUE > 0)']) change;
TABLE c;

-- Foreign keys are checked both ways. Neither their actions nor users' triggers run.
CREATE TABLE owners (k int PRIMARY KEY, boss int REFERENCES owners, v text) USING flake;
CREATE TABLE pets (owner int REFERENCES owners DEFERRABLE) USING flake;
CREATE TABLE cars (owner int REFERENCES owners ON DELETE CASCADE) USING heap;
INSERT INTO owners VALUES (1, 2, 'a'), (2, NULL, 'b');
INSERT INTO pets VALUES (1);
SELECT clock_timestamp() AS early \gset
UPDATE owners SET v = 'changed';
INSERT INTO cars VALUES (2);
CREATE FUNCTION never() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'fired'; END$$;
CREATE TRIGGER never AFTER INSERT OR DELETE ON owners FOR EACH ROW EXECUTE FUNCTION never();
SELECT flake.restore_table('owners', :'early');
DROP TRIGGER never ON owners;
SELECT (SELECT string_agg(v, '' ORDER BY k) FROM owners), count(*) FROM cars;
INSERT INTO owners VALUES (3);
UPDATE pets SET owner = 3;
DELETE FROM owners WHERE k = 1;
INSERT INTO cars VALUES (3);
SELECT error_of(format('SELECT flake.restore_table(''owners'', %L)', :'early'));
DELETE FROM cars WHERE owner = 3;
SELECT error_of(format('SELECT flake.restore_table(%L, %L)', t, :'early'))
FROM unnest('{owners,pets}'::text[]) t;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
SELECT flake.restore_table('pets', :'early'), flake.restore_table('owners', :'early');
COMMIT;
SELECT * FROM owners LEFT JOIN pets ON owner = k ORDER BY k;

-- Partitions
DROP TABLE f, h;
CALL forget_marks();
SELECT clock_timestamp() AS unborn \gset
CREATE TABLE f (k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
CREATE TABLE h (k int, v text) USING heap;
CREATE TABLE f_1 PARTITION OF f FOR VALUES FROM (0) TO (100) USING flake;
CREATE TABLE f_2 PARTITION OF f FOR VALUES FROM (100) TO (200) USING flake;
CALL each($$INSERT INTO @ SELECT i, 'v' || i FROM generate_series(1, 150) i$$);
CALL mark('two');
CREATE TABLE f_3 PARTITION OF f FOR VALUES FROM (200) TO (300) USING flake;
UPDATE f SET k = k + 150 WHERE k % 10 = 0 AND k < 150;
SELECT restore('two');
SELECT version_list();

-- What is refused
CREATE MATERIALIZED VIEW m USING flake AS TABLE h;
CREATE ROLE regress_flake_restorer;
GRANT USAGE ON SCHEMA twins TO regress_flake_restorer;
GRANT ALL ON f TO regress_flake_restorer;
SELECT error_of(command) FROM unnest(ARRAY[
	format('SELECT flake.restore_table(''f'', %L)', :'unborn'),
	'SELECT flake.restore_table(''f'', ''+1 day'')',
	'SELECT flake.restore_table(''f'', NULL)',
	'SELECT flake.restore_table(NULL, now())',
	'SELECT flake.restore_table(0, now())',
	'SELECT flake.restore_table(''h'', now())',
	'SELECT flake.restore_table(''f_pkey'', now())',
	'SELECT flake.restore_table(''m'', now())',
	'SET LOCAL ROLE regress_flake_restorer; SELECT flake.restore_table(''f'', now())',
	'SET TRANSACTION READ ONLY; SELECT flake.restore_table(''f'', now())']) command;
SELECT same();

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_restorer;
