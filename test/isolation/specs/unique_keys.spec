# An insert waits for a transaction that is inserting or deleting a row with a conflicting key, and
# for no other. The results are the same as on heap.

setup
{
	CREATE TABLE t (k int UNIQUE, span int4range, late int UNIQUE DEFERRABLE INITIALLY DEFERRED,
					EXCLUDE USING gist (span WITH &&)) USING flake;
	INSERT INTO t VALUES (1, '[10,20)', 1), (2, '[20,30)', 2);
}
teardown { DROP TABLE t; }

session holder
setup { BEGIN; }
step insert { INSERT INTO t VALUES (5, '[50,60)', 5); }
step insert_more { INSERT INTO t VALUES (6, '[60,70)', 6); }
step load { INSERT INTO t SELECT generate_series(3000, 3, -1); }
step delete { DELETE FROM t WHERE k = 1; }
step update { UPDATE t SET late = 0 WHERE k = 1; }
step many_savepoints
{
	DO $$ BEGIN
		FOR i IN 5..3000 LOOP
			BEGIN
				INSERT INTO t VALUES (i);
				PERFORM 1 / (i % 2);
			EXCEPTION WHEN division_by_zero THEN
			END;
		END LOOP;
	END $$;
}
step nested_rollback
{
	CREATE FUNCTION pg_temp.stumble(key int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO t VALUES (-key);
		RAISE division_by_zero;
	EXCEPTION WHEN division_by_zero THEN
		RETURN key;
	END $$;
	INSERT INTO t SELECT pg_temp.stumble(i) FROM generate_series(4, 5) i;
	DROP FUNCTION pg_temp.stumble;
}
step scatter { DELETE FROM t WHERE k > 2 AND k % 2 = 0; }
step save { SAVEPOINT s; }
step nest { SAVEPOINT inner_s; }
step release { RELEASE inner_s; }
step undo { ROLLBACK TO s; }
step commit { COMMIT; }
step abort { ROLLBACK; }

session other
step key_1 { INSERT INTO t (k) VALUES (1); }
step key_2 { INSERT INTO t (k) VALUES (2); }
step key_5 { INSERT INTO t (k) VALUES (5); }
step key_6 { INSERT INTO t (k) VALUES (6); }
step key_3000 { INSERT INTO t (k) VALUES (3000); }
step overlap_1 { INSERT INTO t (span) VALUES ('[15,16)'); }
step overlap_5 { INSERT INTO t (span) VALUES ('[55,56)'); }
step late_5 { INSERT INTO t (late) VALUES (5); }
step fill { INSERT INTO t SELECT generate_series(3, 3000); }
step count { SELECT count(*), count(DISTINCT k) AS keys FROM t; }

# A row that is in the inserter's memory, or in its pages.
permutation insert key_6 key_5 commit count
permutation insert key_5 abort count
permutation load key_5 commit count
permutation load key_5 abort count
permutation insert overlap_5 commit count
permutation insert overlap_5 abort count
permutation insert late_5 commit count
permutation insert late_5 abort count

# A row that is being deleted or replaced.
permutation delete key_2 key_1 commit count
permutation delete key_1 abort count
permutation delete overlap_1 commit count
permutation delete overlap_1 abort count
permutation update key_1 commit count

# More deletions than are recorded one by one.
permutation fill scatter key_5 key_3000 commit count
permutation fill scatter save delete key_1 undo key_3000 abort count

# A rollback to a savepoint ends the wait for what it undoes, and only that.
permutation save insert key_5 undo count commit
permutation save delete key_1 undo count commit
permutation insert save insert_more undo key_6 key_5 commit count
permutation save insert undo insert_more key_5 key_6 commit count
permutation save nest insert delete release undo key_5 key_1 commit count
permutation save nest insert release key_5 commit count
permutation many_savepoints key_3000 key_5 commit count

# A statement goes on inserting after a function that it calls has rolled some rows back.
permutation nested_rollback key_5 commit count
