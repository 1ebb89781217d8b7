-- Unique, exclusion and foreign keys, and triggers, end as they do on heap.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
CALL create_twins('id int PRIMARY KEY, word text, slot int UNIQUE DEFERRABLE INITIALLY DEFERRED');
CALL each('CREATE UNIQUE INDEX ON @ (lower(word)) WHERE id > 0');
CALL each($$INSERT INTO @ SELECT i, 'w' || i, i FROM generate_series(1, 3000) i$$);
CALL each($$INSERT INTO @ VALUES (3001, 'inline', 3001)$$);
SELECT command, outcome(command || '; SET CONSTRAINTS ALL IMMEDIATE') FROM unnest(ARRAY[
	'INSERT INTO @ VALUES (5)',
	'INSERT INTO @ VALUES (3001)',
	'INSERT INTO @ VALUES (4000), (4000)',
	$$INSERT INTO @ VALUES (4000, 'INLINE')$$,
	$$INSERT INTO @ VALUES (-1, 'INLINE')$$,
	'UPDATE @ SET id = 4000 WHERE id = -1',
	'UPDATE @ SET slot = slot + 1',
	'UPDATE @ SET slot = 9 WHERE id = 1',
	'DELETE FROM @ WHERE id = 5; INSERT INTO @ VALUES (5)',
	$$INSERT INTO @ VALUES (4000, 'W6') ON CONFLICT (lower(word)) WHERE id > 0 DO UPDATE SET word = 'met'$$,
	$$INSERT INTO @ VALUES (7), (4001), (4001) ON CONFLICT (id) DO NOTHING$$,
	$$INSERT INTO @ VALUES (4002), (4002) ON CONFLICT (id) DO UPDATE SET word = 'twice'$$]) command;
SELECT same();

-- Applications tell inserted rows from updated ones by xmax.
SELECT format($$INSERT INTO %s VALUES (8), (5000), (9), (5001) ON CONFLICT (id) DO UPDATE SET word = NULL
	RETURNING id, xmax = 0 AS inserted$$, twin) FROM unnest('{f, h}'::text[]) twin \gexec
UPDATE f SET word = NULL WHERE id = 9 RETURNING xmax;
DELETE FROM f WHERE id = 9 RETURNING xmax = pg_current_xact_id()::xid AS deleted_by_us;

-- Exclusion: exact and lossy matches, an expression, and a deferred check.
CALL create_twins($$first int, last int, area circle, name text,
	EXCLUDE USING gist (int4range(first, last) WITH &&) WHERE (first IS NOT NULL),
	EXCLUDE USING gist (area WITH &&),
	EXCLUDE USING hash (name WITH =) DEFERRABLE INITIALLY DEFERRED$$);
CALL each($$INSERT INTO @ SELECT 10 * i, 10 * i + 5, circle(point(10 * i, 0), 1), i FROM generate_series(1, 400) i$$);
SELECT command, outcome(command || '; SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED') FROM unnest(ARRAY[
	'INSERT INTO @ VALUES (14, 16)',
	'INSERT INTO @ VALUES (15, 17)',
	'INSERT INTO @ VALUES (-5, -1), (-2, 0)',
	'INSERT INTO @ VALUES (16, 18), (18, 19) ON CONFLICT ON CONSTRAINT @_int4range_excl DO NOTHING',
	$$INSERT INTO @ (area) VALUES ('((11, 1), 1)')$$,
	$$INSERT INTO @ (area) VALUES ('((11.9, 1.9), 1)')$$,
	'UPDATE @ SET last = last + 1 WHERE first > 100',
	'UPDATE @ SET last = last + 5 WHERE first = 200',
	$$INSERT INTO @ (name) VALUES ('7')$$,
	$$INSERT INTO @ (name) VALUES ('7'); DELETE FROM @ WHERE first = 70$$,
	'ALTER TABLE @ ADD EXCLUDE USING btree ((first / 100) WITH =)',
	'ALTER TABLE @ ADD EXCLUDE USING btree (last WITH =)']) command;
SELECT same();

-- Foreign keys from flake and from heap to each twin, and from each twin to heap and to itself.
CREATE TABLE kinds (kind int PRIMARY KEY) USING heap;
INSERT INTO kinds VALUES (0), (1), (2);
CALL create_twins('id int PRIMARY KEY, kind int REFERENCES kinds ON DELETE SET NULL, boss int');
CALL each('INSERT INTO @ SELECT i, i % 3, nullif(i / 10, 0) FROM generate_series(1, 2000) i');
CALL each('ALTER TABLE @ ADD FOREIGN KEY (boss) REFERENCES @ ON DELETE CASCADE ON UPDATE CASCADE');
CALL each('CREATE TABLE @_flake (id int REFERENCES @ ON UPDATE CASCADE DEFERRABLE) USING flake');
CALL each('CREATE TABLE @_heap (id int REFERENCES @) USING heap');
SELECT command, outcome(command) FROM unnest(ARRAY[
	'INSERT INTO @ VALUES (0, 3)',
	'INSERT INTO @ VALUES (-1, 0, -2), (-2, 0, -1)',
	'INSERT INTO @_flake VALUES (0)',
	'INSERT INTO @_heap VALUES (0)',
	'INSERT INTO @_flake VALUES (300), (2000); INSERT INTO @_heap VALUES (400)',
	'DELETE FROM @ WHERE id = 3',
	'DELETE FROM @ WHERE id = 4',
	'DELETE FROM @ WHERE id = 5',
	'UPDATE @ SET kind = 1 WHERE id IN (300, 400)',
	'UPDATE @ SET id = -id WHERE id IN (30, 300)',
	'UPDATE @ SET id = -id WHERE id = 400',
	'TRUNCATE @',
	'ALTER TABLE @ ADD FOREIGN KEY (boss) REFERENCES kinds',
	'SET CONSTRAINTS ALL DEFERRED; INSERT INTO @_flake VALUES (0); UPDATE @_flake SET id = id; SET CONSTRAINTS ALL IMMEDIATE',
	'SET CONSTRAINTS ALL DEFERRED; INSERT INTO @_flake VALUES (0); INSERT INTO @ VALUES (0); SET CONSTRAINTS ALL IMMEDIATE'
	]) command;
DELETE FROM kinds WHERE kind = 2;
SELECT same(), same('TABLE @_flake'), same('TABLE @_heap');
DROP TABLE f_flake, f_heap, h_flake, h_heap;

-- Row, statement and deferred triggers see the same rows.
CALL create_twins('id int PRIMARY KEY, word text');
CALL each('CREATE TABLE @_log (trigger name, seen text) USING heap');
CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO %s_log VALUES ($1, $2)', TG_TABLE_NAME) USING TG_NAME, concat(TG_OP, OLD, NEW);
	NEW.word := NEW.word || '!';
	RETURN CASE WHEN TG_OP = 'DELETE' THEN OLD WHEN NEW.id % 50 <> 0 THEN NEW END;
END $$;
CREATE FUNCTION log_statement() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO %s_log SELECT $1, concat(o, n) FROM o JOIN n USING (id)', TG_TABLE_NAME) USING TG_NAME;
	RETURN NULL;
END $$;
CALL each('CREATE TRIGGER before BEFORE INSERT OR UPDATE OR DELETE ON @ FOR EACH ROW EXECUTE FUNCTION log_row()');
CALL each('CREATE TRIGGER after AFTER INSERT OR UPDATE OR DELETE ON @ FOR EACH ROW EXECUTE FUNCTION log_row()');
CALL each('CREATE CONSTRAINT TRIGGER deferred AFTER INSERT OR UPDATE OR DELETE ON @ INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION log_row()');
CALL each('CREATE TRIGGER statement AFTER UPDATE ON @ REFERENCING OLD TABLE o NEW TABLE n EXECUTE FUNCTION log_statement()');
CALL each($$INSERT INTO @ SELECT i, 'first' FROM generate_series(1, 300) i$$);
BEGIN;
CALL each($$INSERT INTO @ SELECT i, 'second' FROM generate_series(290, 320) i ON CONFLICT (id) DO UPDATE SET word = 'met'$$);
CALL each('UPDATE @ SET word = upper(word) WHERE id % 4 = 0');
SAVEPOINT s;
CALL each('DELETE FROM @');
ROLLBACK TO s;
CALL each('DELETE FROM @ WHERE id % 8 = 0');
COMMIT;
SELECT same(), same('TABLE @_log');

-- Entries of dead rows make room for new ones, without VACUUM.
CREATE TEMP TABLE hot (id int PRIMARY KEY, counter int) USING flake;
INSERT INTO hot SELECT generate_series(1, 10), 0;
DO $$
BEGIN
	FOR i IN 1 .. 400 LOOP
		UPDATE hot SET counter = counter + 1;
		COMMIT;
	END LOOP;
END $$;
SELECT sum(counter), pg_relation_size('hot_pkey') / current_setting('block_size')::int AS pages FROM hot;
DROP TABLE hot;

DROP SCHEMA twins CASCADE;
