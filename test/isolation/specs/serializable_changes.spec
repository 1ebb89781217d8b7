# SERIALIZABLE finds write skew through updates and deletes, whether rows are read by a scan or
# through an index, and whether the read comes before the write, after it or after its commit.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, v int) USING flake;
	CREATE TABLE u (k int PRIMARY KEY, v int) USING flake;
	INSERT INTO t VALUES (1, 0), (2, 0);
	INSERT INTO u VALUES (1, 0), (2, 0);
}
teardown { DROP TABLE t, u; }

session one
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot_taken; }
step one_reads_t { SELECT sum(v) FROM t; }
step one_updates_u { UPDATE u SET v = 1 WHERE k = 1; }
step one_deletes_u { DELETE FROM u WHERE k = 1; }
step one_inserts_u { INSERT INTO u VALUES (3, 1); }
step one_commits { COMMIT; }

session two
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL flake.engine = off; SELECT 1 AS snapshot_taken; }
step by_scan { SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off; }
step by_engine { SET LOCAL flake.engine = force; }
step by_index { SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; }
step by_bitmap { SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; }
step two_reads_u { SELECT sum(v) FROM u WHERE k = 1; }
step two_reads_gap { SELECT sum(v) FROM u WHERE k = 3; }
step two_updates_t { UPDATE t SET v = 2 WHERE k = 1; }
step two_commits { COMMIT; }

# In each of these, "two" must fail.
permutation by_scan one_reads_t two_reads_u one_deletes_u two_updates_t one_commits two_commits
permutation by_engine one_reads_t one_updates_u two_reads_u two_updates_t one_commits two_commits
permutation by_engine one_reads_t one_deletes_u one_commits two_reads_u two_updates_t two_commits
permutation by_index one_reads_t two_reads_u one_updates_u two_updates_t one_commits two_commits
permutation by_index one_reads_t two_reads_u one_deletes_u two_updates_t one_commits two_commits
permutation by_index one_reads_t one_deletes_u two_reads_u two_updates_t one_commits two_commits
permutation by_index one_reads_t one_deletes_u one_commits two_reads_u two_updates_t two_commits
permutation by_index one_reads_t two_reads_gap one_inserts_u two_updates_t one_commits two_commits
permutation by_index one_reads_t one_inserts_u two_reads_gap two_updates_t one_commits two_commits
permutation by_index one_reads_t one_inserts_u one_commits two_reads_gap two_updates_t two_commits
permutation by_bitmap one_reads_t two_reads_u one_deletes_u two_updates_t one_commits two_commits
permutation by_bitmap one_reads_t one_deletes_u one_commits two_reads_u two_updates_t two_commits
permutation by_bitmap one_reads_t one_inserts_u two_reads_gap two_updates_t one_commits two_commits

# A dependency in one direction only is no anomaly.
permutation by_index one_reads_t one_updates_u two_updates_t one_commits two_commits
