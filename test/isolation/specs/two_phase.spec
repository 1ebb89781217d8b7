# A prepared transaction keeps its locks, and its keys, until it is committed or rolled back.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, v int) USING flake;
	INSERT INTO t VALUES (1, 10), (2, 20);
}
teardown { DROP TABLE t; }

session holder
setup { BEGIN; }
step insert { INSERT INTO t VALUES (3, 30); }
step load { INSERT INTO t SELECT generate_series(3, 1000), 0; }
step update { UPDATE t SET v = 100 WHERE k = 1; }
step delete { DELETE FROM t WHERE k = 1; }
step prepare { PREPARE TRANSACTION 'flake_two_phase'; }
step compact { DO 'BEGIN PERFORM flake.compact(''t''); END'; }
step commit { COMMIT PREPARED 'flake_two_phase'; }
step abort { ROLLBACK PREPARED 'flake_two_phase'; }

# The isolation tester sees only waits for its own sessions, so these time out instead.
session other
setup { SET lock_timeout = '20ms'; }
step key_1 { INSERT INTO t VALUES (1, 1); }
step key_2 { INSERT INTO t VALUES (2, 2); }
step key_3 { INSERT INTO t VALUES (3, 3); }
step add { UPDATE t SET v = v + 1; }
step key_share { SELECT k FROM t WHERE k = 2 FOR KEY SHARE; }
step read { SELECT count(*), sum(v) FROM t; }

permutation insert prepare key_3 add read commit key_3 read
permutation insert prepare compact key_3 abort key_3 read
permutation load prepare compact key_3 commit key_3 read
permutation update prepare add key_share read commit add read
permutation delete prepare compact key_1 key_2 key_share commit key_1 read
permutation delete prepare key_1 abort key_1 add read
