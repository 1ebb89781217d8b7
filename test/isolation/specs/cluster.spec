# flake.recluster() beside other transactions.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, k int) USING flake WITH (autovacuum_enabled = off);
	CREATE TABLE child (id int REFERENCES t) USING flake;
	SET flake.partition_rows = 100;
	INSERT INTO t SELECT i, i % 50 FROM generate_series(1, 200) i;
	SELECT flake.set_options('t', cluster_by => ARRAY['k']);
}
teardown { DROP TABLE child, t; }

session user
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot_taken; }
step declare { BEGIN; DECLARE c CURSOR FOR SELECT id FROM t WHERE id % 50 = 0 FOR KEY SHARE; FETCH c; }
step fetch { FETCH ALL c; }
step read { SELECT count(*), sum(id) AS ids, sum(k) AS keys, (SELECT k FROM t WHERE id = 7) FROM t; }
step update { UPDATE t SET k = k + 100 WHERE id = 7 RETURNING k; }
step delete { DELETE FROM t WHERE id = 8 RETURNING id; }
step upsert { INSERT INTO t VALUES (7, 0) ON CONFLICT (id) DO UPDATE SET k = t.k + 100 RETURNING k; }
step duplicate { INSERT INTO t VALUES (7, 0); }
step insert { INSERT INTO t VALUES (1000, 0); }
step refer { INSERT INTO child VALUES (7); }
step finish { COMMIT; }

session keeper
setup { SET flake.partition_rows = 100; }
step open { BEGIN; }
step open_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot_taken; }
step recluster { SELECT flake.recluster('t'); }
step close { COMMIT; }
step vacuum { VACUUM t; }

# Changes wait, and then find the moved rows.
permutation open recluster update close read
permutation open recluster delete close read
permutation open recluster upsert close read
permutation open recluster duplicate close read

# Readers, inserters of other keys and checks of foreign keys do not wait.
permutation open recluster read insert refer close read

# It waits for a change, and moves its result.
permutation begin update delete recluster finish read

# Older snapshots see and lock the rows where they were, and cannot change them.
permutation declare recluster vacuum fetch finish
permutation repeatable recluster vacuum read refer update finish
permutation open_repeatable update recluster close read
permutation open_repeatable insert recluster close read
