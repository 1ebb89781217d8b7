# Concurrent MERGEs keep a key unique without an index. The sessions named "fresh" run one statement
# each, as their connection's first, when the library need not be loaded yet.

setup
{
	CREATE TABLE t (k int, n int) USING flake;
	CREATE TABLE whole (k int, n int) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (10) USING flake;
	CREATE TABLE high PARTITION OF whole FOR VALUES FROM (10) TO (20) USING flake;
}
teardown { DROP TABLE t, whole; }

session holder
setup { BEGIN; }
step merge { MERGE INTO t USING (VALUES (1), (2)) s(k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1); }
step merge_whole { MERGE INTO whole w USING (VALUES (1), (11)) s(k) ON w.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1); }
step update_high { UPDATE high SET n = n + 1; }
step update_low { UPDATE low SET n = n + 1; }
step commit { COMMIT; }
step abort { ROLLBACK; }

session fresh_plain
step first_merge { MERGE INTO t USING (VALUES (2), (3)) s(k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, 2); }

session fresh_partitioned
step first_merge_whole { MERGE INTO whole w USING (VALUES (1), (11), (12)) s(k) ON w.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, 2); }

session fresh_update
step first_update_whole { UPDATE whole SET n = n + 10; }

session other
step upsert { MERGE INTO t USING (VALUES (2), (3)) s(k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1); }
step remove { MERGE INTO t USING (VALUES (2)) s(k) ON t.k = s.k WHEN MATCHED THEN DELETE; }
step fill { INSERT INTO whole VALUES (1, 0), (11, 0); }
step update_pruned { UPDATE whole SET n = n + 10 WHERE k = 1; }
step update_whole { UPDATE whole SET n = n + 10; }
step read { SELECT string_agg(k || '=' || n, ' ' ORDER BY k) AS rows FROM (TABLE t UNION ALL TABLE whole) every; }

permutation merge first_merge commit read
permutation merge_whole first_merge_whole commit read
permutation merge_whole first_update_whole commit read

permutation merge upsert commit read
permutation merge upsert abort read
permutation merge remove commit read

# Each partition has its own lock, and a statement that waits for one does not hold the others.
permutation fill update_high update_pruned commit read
permutation fill update_high update_whole update_low commit read
