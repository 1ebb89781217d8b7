# SERIALIZABLE finds write skew whether rows are buffered or committed, and no false conflict.

setup
{
	CREATE TABLE t (a int) USING flake;
	CREATE TABLE u (a int) USING flake;
}
teardown { DROP TABLE t, u; }

session one
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot_taken; }
step one_reads_t { SELECT count(*) FROM t; }
step one_inserts_t { INSERT INTO t VALUES (1); }
step one_inserts_u { INSERT INTO u VALUES (1); }
step one_commits { COMMIT; }

session two
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot_taken; }
step two_reads_u { SELECT count(*) FROM u; }
step two_inserts_t { INSERT INTO t VALUES (2); }
step two_inserts_u { INSERT INTO u VALUES (2); }
step two_commits { COMMIT; }

session judge
step count { SELECT (SELECT count(*) FROM t) + (SELECT count(*) FROM u) AS committed; }

# Write skew: reads come first, then inserts first, then one has committed before the other reads.
permutation one_reads_t two_reads_u one_inserts_u two_inserts_t one_commits two_commits count
permutation one_inserts_u two_inserts_t one_reads_t two_reads_u one_commits two_commits count
permutation one_reads_t one_inserts_u one_commits two_reads_u two_inserts_t two_commits count

# Each has a table of its own, or nobody reads. Sharing the catalog is no conflict.
permutation one_reads_t two_reads_u one_inserts_t two_inserts_u one_commits two_commits count
permutation one_inserts_t two_inserts_t one_commits two_commits count
