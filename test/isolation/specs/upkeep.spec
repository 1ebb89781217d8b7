# Compaction neither waits for readers and writers nor changes what they see.

setup
{
	CREATE TABLE t (a int PRIMARY KEY, b int DEFAULT 0) USING flake WITH (autovacuum_enabled = off);
	SET flake.inline_rows = 0;
	INSERT INTO t VALUES (1), (2), (3);
}
setup { INSERT INTO t VALUES (4), (5); }
teardown { DROP TABLE t; }

session user
setup { SET enable_bitmapscan = off; }
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot_taken; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t; }
step declare { BEGIN; DECLARE old CURSOR FOR SELECT a, b FROM t; FETCH old; }
step fetch { FETCH ALL old; }
step read { SELECT array(SELECT (a, b) FROM t ORDER BY a + 0) AS scanned; }
step look_up { SET enable_seqscan = off; SELECT * FROM t WHERE a IN (2, 4, 6); RESET enable_seqscan; }
step insert { INSERT INTO t VALUES (6); }
step load { SET flake.inline_rows = 0; INSERT INTO t VALUES (6); SELECT count(*) FROM t; RESET flake.inline_rows; }
step update { UPDATE t SET b = 1 WHERE a = 4; }
step compact_too { SELECT flake.compact('t') >= 0 AS compacted; }
step finish { COMMIT; }

session other
step delete { DELETE FROM t WHERE a = 2; }
step add { INSERT INTO t VALUES (7); }
step overwrite { SET flake.inline_rows = 0; INSERT INTO t VALUES (8); RESET flake.inline_rows; }

session keeper
step open { BEGIN; }
step open_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step compact { SELECT flake.compact('t') > 0 AS compacted; }
step close { COMMIT; }
step vacuum { VACUUM t; }
step check
{
	SELECT array(SELECT problem FROM flake.check_table('t')) AS problems,
		array(SELECT rows FROM flake.partitions WHERE relation = 't'::regclass ORDER BY 1) AS partitions;
}

# Old snapshots keep their pages and index entries, whether or not they have read the table yet.
permutation repeatable delete vacuum vacuum overwrite read look_up finish vacuum read look_up check
permutation declare delete vacuum vacuum overwrite fetch finish

# A connection that has read the table finds it again after its pages were reused.
permutation read look_up delete vacuum overwrite vacuum read look_up

# No partition spans the row numbers of a running transaction, and its pages are not freed.
permutation begin insert add vacuum finish check read look_up vacuum check
permutation begin load add vacuum overwrite finish read look_up check

# Changes name rows and not partitions, so either side may commit first.
permutation begin update compact finish read look_up check
permutation open compact update delete add close read look_up check

# A compaction is no conflict for higher isolation levels.
permutation repeatable vacuum update finish read
permutation serializable open_serializable compact insert close finish read

# Compactions take turns. The second builds on the first, though its snapshot does not see that.
permutation repeatable delete add open compact compact_too close read finish vacuum read check
