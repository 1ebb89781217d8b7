# Which row locks and changes wait for which. Every step of "other" names a row of its own.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, v int) USING flake;
	INSERT INTO t VALUES (1, 10), (2, 20);
}
teardown { DROP TABLE t; }

session holder
setup { BEGIN; }
step hold_key_share { SELECT v FROM t WHERE k = 1 FOR KEY SHARE; }
step hold_share { SELECT v FROM t WHERE k = 1 FOR SHARE; }
step hold_no_key_update { SELECT v FROM t WHERE k = 1 FOR NO KEY UPDATE; }
step hold_for_update { SELECT v FROM t WHERE k = 1 FOR UPDATE; }
step hold_update { UPDATE t SET v = 11 WHERE k = 1; }
step hold_key_update { UPDATE t SET k = 0 WHERE k = 1; }
step hold_delete { DELETE FROM t WHERE k = 1; }
step declare_locking { DECLARE c CURSOR FOR SELECT 1 / (k - 2) FROM t ORDER BY k FOR UPDATE; }
step declare_changing
{
	CREATE OR REPLACE FUNCTION pg_temp.remove(key int) RETURNS int LANGUAGE plpgsql
	AS 'BEGIN DELETE FROM t WHERE k = key; RETURN 1 / (key - 2); END';
	DECLARE c CURSOR FOR SELECT pg_temp.remove(i) FROM generate_series(1, 2) i;
	MOVE c;
}
step declare_compacting
{
	DECLARE c CURSOR FOR SELECT flake.compact('t') / i FROM generate_series(1, 0, -1) i;
	MOVE c;
}
step fail_cursor
{
	DO $$ BEGIN EXECUTE 'MOVE ALL c'; EXCEPTION WHEN division_by_zero THEN END $$;
}
step commit { COMMIT; }

session other
step key_share { SELECT v FROM t WHERE k = 2 FOR KEY SHARE; }
step share { SELECT v FROM t WHERE k = 2 FOR SHARE; }
step for_update { SELECT v FROM t WHERE k = 2 FOR UPDATE; }
step update { UPDATE t SET k = k, v = 21 WHERE k = 2; }
step key_update { UPDATE t SET k = 3 WHERE k = 2; }
step delete { DELETE FROM t WHERE k = 2; }
step lock_all { SELECT * FROM t ORDER BY k FOR UPDATE; }
step nowait { SELECT v FROM t WHERE k = 2 FOR UPDATE NOWAIT; }
step key_share_nowait { SELECT v FROM t WHERE k = 2 FOR KEY SHARE NOWAIT; }
step skip_locked { SELECT v FROM t ORDER BY k FOR UPDATE SKIP LOCKED; }
step rewrite { VACUUM FULL t; }
step compact { SELECT flake.compact('t'); }

# The last step before each commit is the one that waits.
permutation hold_key_share key_share share for_update update delete commit
permutation hold_key_share key_update commit
permutation hold_share key_share share for_update commit
permutation hold_share update commit
permutation hold_no_key_update key_share share commit
permutation hold_for_update key_share update commit
permutation hold_update key_share lock_all commit
permutation hold_key_update key_share commit
permutation hold_delete key_share commit

permutation hold_update nowait key_share_nowait skip_locked commit nowait skip_locked
permutation hold_delete key_share_nowait commit key_share_nowait

# A DELETE that waits for the key lock leaves the write lock free for the holder.
permutation hold_key_share delete hold_update commit lock_all

# A cursor that fails under a savepoint loses its locks, but earlier changes keep theirs.
permutation declare_locking hold_update fail_cursor update commit lock_all
permutation declare_changing fail_cursor rewrite commit lock_all
permutation declare_compacting fail_cursor compact commit lock_all
