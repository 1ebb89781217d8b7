# Above READ COMMITTED the snapshot stays. Taking the write lock fails if a holder has committed
# since, whichever rows it changed.

setup
{
	CREATE TABLE t (k int, v int) USING flake WITH (autovacuum_enabled = off);
	INSERT INTO t VALUES (1, 10), (2, 20);
}
teardown { DROP TABLE t; }

session old
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step update { UPDATE t SET v = v + 1 WHERE k <> 1; }
step merge { MERGE INTO t USING (VALUES (3)) s(k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (3, 31); }
step for_update { SELECT * FROM t WHERE k = 1 FOR UPDATE; }
step share { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step share_other { SELECT * FROM t WHERE k = 2 FOR SHARE; }
step insert { INSERT INTO t VALUES (4, 40); }
step save { SAVEPOINT s; }
step undo { ROLLBACK TO s; }
step look { SELECT string_agg(k || '=' || v, ' ' ORDER BY k) AS rows FROM t; }
step commit { COMMIT; }

session other
step o_begin { BEGIN; }
step o_update { UPDATE t SET v = 100 WHERE k = 1; }
step o_delete { DELETE FROM t WHERE k = 1; }
step o_merge { MERGE INTO t USING (VALUES (3)) s(k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (3, 30); }
step o_insert { INSERT INTO t VALUES (3, 30); }
step o_compact { DO 'BEGIN PERFORM flake.compact(''t''); END'; }
step o_stream
{
	DO $$ BEGIN FOR i IN 1..500 LOOP INSERT INTO t VALUES (0, 0); COMMIT; END LOOP; END $$;
}
step o_commit { COMMIT; }
step o_abort { ROLLBACK; }
step read { SELECT string_agg(k || '=' || v, ' ' ORDER BY k) AS rows FROM t; }

session late
step l_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step l_lock
{
	DO $$ DECLARE
		catalog regclass := 'flake.commit_catalog_index';
		before bigint := pg_stat_get_xact_tuples_returned(catalog);
	BEGIN
		PERFORM FROM t WHERE k = 2 FOR UPDATE;
		ASSERT pg_stat_get_xact_tuples_returned(catalog) - before BETWEEN 1 AND 100;
	END $$;
}
step l_commit { COMMIT; }

permutation o_update look update commit read
permutation o_begin o_update update o_commit commit read
permutation o_merge merge commit read
permutation o_delete for_update commit
permutation o_update o_compact look update commit read
permutation o_update save update undo update commit read

# FOR SHARE fails only for a row that has changed, and does not excuse a later update.
permutation o_update share commit
permutation o_update share_other update commit

# A holder that aborts, an inserter and compaction are no conflict, and inserts never fail.
permutation o_begin o_update update o_abort commit read
permutation o_insert update look commit read
permutation o_insert o_compact update look commit read
permutation o_delete insert look commit read

# Looking for such a holder skips the commits since an open transaction began, but misses none.
permutation insert o_stream l_begin l_lock l_commit commit
permutation insert o_stream l_begin o_update l_lock l_commit commit
