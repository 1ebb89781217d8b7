# Inserters never wait for each other, and each commit becomes visible as a whole, in any order.

setup { CREATE TABLE t (a int) USING flake; }
teardown { DROP TABLE t; }

session first
setup { SET flake.partition_rows = 4; BEGIN; }
step first_inserts { INSERT INTO t SELECT generate_series(1, 6); }
step first_inserts_more { INSERT INTO t SELECT generate_series(7, 10); }
step first_reads { SELECT array(SELECT a FROM t ORDER BY a); }
step first_commits { COMMIT; }
step first_aborts { ROLLBACK; }

session second
setup { BEGIN; }
step second_inserts { INSERT INTO t VALUES (101), (102); }
step second_inserts_more { INSERT INTO t SELECT generate_series(103, 107); }
step second_commits { COMMIT; }

session reader
step read { SELECT array(SELECT a FROM t ORDER BY a), count(DISTINCT ctid) AS tids FROM t; }
step vacuum { VACUUM ANALYZE t; }
step truncate { TRUNCATE t; }

permutation first_inserts second_inserts first_inserts_more second_inserts_more read vacuum second_commits read first_reads first_commits read
permutation first_inserts second_inserts read first_commits read second_commits read

# The transaction that made the store aborts.
permutation first_inserts second_inserts first_aborts second_commits read

permutation second_commits first_inserts truncate first_commits read
