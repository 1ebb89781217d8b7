# Each change is consumed exactly once, whatever the order of commits and however many consume.

setup
{
	CREATE TABLE t (k int) USING flake;
	CREATE TABLE other (k int) USING flake;
	CREATE TABLE sink (k int) USING heap;
	SELECT flake.create_stream('s', 't'), flake.create_stream('s_other', 'other');
}
setup { INSERT INTO t VALUES (1); }
teardown { DROP TABLE t, other, sink CASCADE; }

session early
step begin_early { BEGIN; INSERT INTO t VALUES (2); }
step commit_early { COMMIT; }
step prepare_early { PREPARE TRANSACTION 'flake_stream'; }
step finish_early { COMMIT PREPARED 'flake_stream'; }

session late
setup { SET flake.retention = 0; }
step write { INSERT INTO t VALUES (3); INSERT INTO other VALUES (3); }
step delete { DELETE FROM t; }
step compact { DO 'BEGIN PERFORM flake.compact(''t''); END'; }
step show { SELECT array_agg(k ORDER BY k) AS sink, (SELECT array_agg(k ORDER BY k) FROM s) AS unread FROM sink; }

session one
setup { SET client_min_messages = warning; }
step begin1 { BEGIN; }
step consume1 { INSERT INTO sink SELECT k FROM s; }
step other1 { SELECT k FROM s_other; }
step commit1 { COMMIT; }
step rollback1 { ROLLBACK; }
step prepare1 { PREPARE TRANSACTION 'flake_stream'; }
step finish1 { COMMIT PREPARED 'flake_stream'; }

session two
step begin2 { BEGIN; }
step snapshot2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM sink; }
step read2 { SELECT k, flake.stream_has_data('s') FROM s ORDER BY k; }
step consume2 { INSERT INTO sink SELECT k + 10 * (SELECT count(*) FROM sink) FROM s; }
step create2 { SELECT flake.create_stream('s_new', 't'); }
step purge2 { DO 'BEGIN PERFORM flake.purge(''t''); END'; }
step new2 { SELECT k, metadata$action FROM s_new; }
step commit2 { COMMIT; }

# Writers that commit out of order.
permutation begin_early write consume1 show commit_early show consume1 show
permutation begin_early prepare_early write consume1 compact finish_early show

# A transaction's rows are fixed, and its streams end at one instant.
permutation begin1 consume1 write consume1 other1 commit1 show other1

# A second consumer waits, and sees what is left and what the first has written.
permutation begin1 consume1 write consume2 commit1 show
permutation begin1 consume1 write consume2 rollback1 show
permutation begin1 consume1 prepare1 show finish1 show

# One that has read the stream, or has a snapshot, keeps its rows but cannot consume them.
permutation begin2 read2 consume1 delete compact compact consume1 compact read2 consume2 commit2
permutation snapshot2 write consume1 delete compact compact read2 consume2 commit2
permutation snapshot2 write consume2 commit2 show

# Upkeep gives up no history that a new stream needs.
permutation begin2 create2 delete compact commit2 compact new2

# A purge waits for a consumer, and spares the stream unless changes commit before it does.
permutation begin_early begin1 consume1 purge2 commit1 commit_early show
permutation consume1 begin2 purge2 write commit2 show
