# ON CONFLICT, against other upserts and against plain inserts and deletes.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, n int) USING flake;
	INSERT INTO t VALUES (1, 1);
	CREATE TABLE whole (k int PRIMARY KEY, n int) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (10) USING flake;
	CREATE TABLE high PARTITION OF whole FOR VALUES FROM (10) TO (20) USING flake;
}
teardown { DROP TABLE t, whole; }

session holder
setup { BEGIN; }
step insert { INSERT INTO t VALUES (2, 1); }
step ignore { INSERT INTO t VALUES (2, 1) ON CONFLICT DO NOTHING; }
step upsert { INSERT INTO t VALUES (1, 1), (2, 1) ON CONFLICT (k) DO UPDATE SET n = t.n + 1; }
step delete { DELETE FROM t; }
step upsert_low { INSERT INTO whole VALUES (1, 1) ON CONFLICT (k) DO UPDATE SET n = whole.n + 1; }
step upsert_high { INSERT INTO whole VALUES (11, 1) ON CONFLICT (k) DO UPDATE SET n = whole.n + 1; }
step lock_low { SELECT * FROM low FOR UPDATE; }
step update_low { UPDATE low SET n = n + 1; }
step commit { COMMIT; }
step abort { ROLLBACK; }

session fresh
step first_upserts_whole { INSERT INTO whole VALUES (1, 10) ON CONFLICT (k) DO UPDATE SET n = whole.n + 10; }

session other
step other_ignores { INSERT INTO t VALUES (1, 10), (2, 10) ON CONFLICT DO NOTHING; }
step other_ignores_new_key { INSERT INTO t VALUES (3, 10) ON CONFLICT DO NOTHING; }
step other_upserts { INSERT INTO t VALUES (1, 10), (2, 10) ON CONFLICT (k) DO UPDATE SET n = t.n + 10; }
step other_upserts_whole { INSERT INTO whole VALUES (11, 10), (1, 10) ON CONFLICT (k) DO UPDATE SET n = whole.n + 10; }
step fill { INSERT INTO whole VALUES (1, 0), (11, 0); }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step end { COMMIT; }
step read { SELECT string_agg(k || '=' || n, ' ' ORDER BY k) AS rows FROM (TABLE t UNION ALL TABLE whole) every; }

# The row changes while a connection's first statement waits for the partition's lock.
permutation fill lock_low first_upserts_whole update_low commit read

permutation ignore other_ignores commit read
permutation ignore other_ignores abort read
permutation insert other_upserts commit read
permutation insert other_upserts abort read
permutation upsert other_ignores_new_key other_upserts commit read
permutation upsert other_ignores commit read
permutation delete other_ignores commit read
permutation delete other_ignores abort read
permutation delete other_upserts commit read

# Upserts through a partitioned table cannot lock its partitions in opposite orders.
permutation fill upsert_low other_upserts_whole upsert_high commit read

# The conflicting row is one that the snapshot does not see.
permutation snapshot insert other_ignores commit end read
permutation snapshot insert commit other_upserts end read
