-- Seeded random statements, savepoints, cursors and compactions, on both twins.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/twins.psql
\set ECHO all
CREATE SEQUENCE numbers;

CREATE FUNCTION drain(rows refcursor) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
	result int[] := '{}';
	a int;
BEGIN
	LOOP
		FETCH rows INTO a;
		EXIT WHEN NOT FOUND;
		result := result || a;
	END LOOP;
	CLOSE rows;
	RETURN array(SELECT unnest(result) ORDER BY 1);
END $$;

CREATE FUNCTION same_by_index() RETURNS int LANGUAGE sql SET enable_seqscan = off AS $$
	SELECT same('SELECT t.* FROM h k, LATERAL (SELECT * FROM @ WHERE a = k.a LIMIT 9) t')
		+ same('SELECT * FROM @ WHERE a > 0')
$$;

CREATE PROCEDURE random_steps(depth int) LANGUAGE plpgsql AS $$
DECLARE
	choice float8;
	some_rows text;
	on_flake refcursor;
	on_heap refcursor;
	in_cursor boolean := EXISTS (SELECT FROM pg_cursors WHERE statement LIKE 'SELECT a FROM _');
BEGIN
	FOR step IN 1..1 + random() * 6 LOOP
		choice := random();
		some_rows := format('a %% %s = %s', ceil(random() ^ 2 * 30), floor(random() * 2));
		IF choice < 0.25 THEN
			CALL each(format('INSERT INTO @ (a, b) SELECT %s * 1000 + i, repeat(''x'', i) '
				'FROM generate_series(1, %s) i', nextval('numbers'), ceil(random() ^ 3 * 90)));
		ELSIF choice < 0.29 THEN
			PERFORM outcome('INSERT INTO @ (a) SELECT -a FROM @ WHERE a > 0 AND ' || some_rows);
		ELSIF choice < 0.33 THEN
			PERFORM outcome(format('INSERT INTO @ (a) SELECT a + 1 FROM @ WHERE %s '
				'ON CONFLICT (a) DO UPDATE SET b = ''conflict''', some_rows));
		ELSIF choice < 0.42 THEN
			PERFORM outcome(format('UPDATE @ SET b = %s WHERE %s', step, some_rows));
		ELSIF choice < 0.48 THEN
			PERFORM outcome('DELETE FROM @ WHERE ' || some_rows);
		ELSIF choice < 0.52 THEN
			PERFORM flake.compact('f');
		ELSIF choice < 0.6 THEN
			PERFORM same(), same_by_index();
		ELSIF choice < 0.8 AND depth < 4 THEN
			BEGIN
				CALL random_steps(depth + 1);
				IF random() < 0.5 THEN
					RAISE division_by_zero;
				END IF;
			EXCEPTION WHEN division_by_zero THEN
			END;
		ELSIF choice < 0.88 AND depth < 4 THEN
			on_flake := NULL;
			on_heap := NULL;
			OPEN on_flake FOR EXECUTE 'SELECT a FROM f';
			OPEN on_heap FOR EXECUTE 'SELECT a FROM h';
			CALL random_steps(depth + 1);
			ASSERT drain(on_flake) = drain(on_heap);
		ELSIF in_cursor THEN
			CONTINUE;
		ELSIF choice < 0.89 THEN
			CALL each('TRUNCATE @');
		ELSIF choice < 0.92 THEN
			CALL each('CLUSTER @ USING @_pkey');
		ELSIF choice < 0.94 THEN
			CALL each('REINDEX TABLE @');
		ELSIF choice < 0.97 THEN
			CALL each(format('ALTER TABLE @ DROP c, ADD c %s DEFAULT %L',
				(ARRAY['int', 'text', 'numeric', 'float8'])[1 + floor(random() * 4)], step));
		ELSE
			CALL each('ALTER TABLE @ ALTER a TYPE int USING a + 1');
		END IF;
	END LOOP;
END $$;

CREATE PROCEDURE random_transactions(count int) LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1..count LOOP
		PERFORM set_config('flake.partition_rows', (ARRAY['3', '17', '131072'])[1 + i % 3], true);
		PERFORM set_config('flake.inline_rows', (ARRAY['0', '5', '64', '64'])[1 + i % 4], true);
		PERFORM set_config('flake.engine', (ARRAY['off', 'force'])[1 + i / 12 % 2], true);
		CALL random_steps(0);
		IF random() < 0.2 THEN
			ROLLBACK;
		ELSE
			COMMIT;
		END IF;
		PERFORM same(), same_by_index();
		ASSERT NOT EXISTS (SELECT FROM flake.check_table('f'));
		ASSERT (SELECT count(*) = count(DISTINCT ctid) FROM f);
		ASSERT stray_catalog_rows() = 0;
	END LOOP;
END $$;

CALL create_twins('a int PRIMARY KEY, b text, c int');
SELECT setseed(0.25);
CALL random_transactions(80);

-- Again with a cache that keeps nothing but the table in use.
SET flake.catalog_cache = 0;
CALL random_transactions(20);
SELECT last_value > 100 AS many_inserts FROM numbers;

DROP SCHEMA twins CASCADE;
