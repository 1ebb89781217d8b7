# An old snapshot keeps its rows, whatever its connection has cached and whatever happens since.

setup { CREATE TABLE t (a int) USING flake; INSERT INTO t VALUES (1); }
teardown { DROP TABLE t; }

session reader
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot_taken; }
step declare { BEGIN; DECLARE old CURSOR FOR SELECT array(SELECT a FROM t ORDER BY a); }
step fetch { FETCH old; }
step read { SELECT array(SELECT a FROM t ORDER BY a); }
step insert_own { INSERT INTO t VALUES (9); }
step finish { COMMIT; }

session slow
step slow_inserts { BEGIN; INSERT INTO t VALUES (2); }
step slow_commits { COMMIT; }

session quick
step quick_inserts { INSERT INTO t VALUES (3); }
step rewrite { VACUUM FULL t; }
step reload { BEGIN; TRUNCATE t; INSERT INTO t VALUES (4); COMMIT; }

permutation slow_inserts quick_inserts repeatable slow_commits read insert_own read finish read

# The connection has seen a newer snapshot when the cursor first runs.
permutation slow_inserts quick_inserts declare slow_commits quick_inserts read fetch read finish

# VACUUM FULL is safe for old snapshots. TRUNCATE is not, as on heap.
permutation repeatable quick_inserts rewrite read finish read
permutation read repeatable reload read finish read
