# The past never changes: a reader waits for a transaction that has its stamp but is not yet visible.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, v int) USING flake;
	INSERT INTO t VALUES (1, 10), (2, 20);
}
setup { CREATE TABLE marks USING heap AS SELECT clock_timestamp() AS early; }
teardown { DROP TABLE t, marks; }

session writer
setup { BEGIN; }
step insert { INSERT INTO t VALUES (3, 30); }
step update { UPDATE t SET v = v + 1; }
step prepare { PREPARE TRANSACTION 'flake_time_travel'; }
step commit_prepared { COMMIT PREPARED 'flake_time_travel'; }
step abort_prepared { ROLLBACK PREPARED 'flake_time_travel'; }
step commit { COMMIT; }

# The isolation tester sees only waits for its own sessions, so this one times out instead.
session reader
setup { SET lock_timeout = '20ms'; }
step early { SELECT sum(v) FROM flake.at(NULL::t, (TABLE marks)); }
step now { SELECT sum(v) FROM flake.at(NULL::t, statement_timestamp()); }
step plan { DO 'BEGIN EXECUTE ''EXPLAIN SELECT * FROM flake.at(NULL::t, now())''; END'; }
step versions { SELECT inserted, deleted FROM flake.versions('t'); }

session restorer
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT sum(v) FROM t; }
step later { SELECT sum(v) FROM flake.at(NULL::t, statement_timestamp()); }
step restore { SELECT flake.restore_table('t', (TABLE marks)); }
step end { COMMIT; }
step present { SELECT sum(v) FROM t; }

permutation insert now prepare early plan now versions commit_prepared now versions
permutation update prepare now abort_prepared now versions

# A restore waits for the write lock, and then undoes what its holder did.
permutation update restore commit present versions

# It does not wait for an inserter, whose rows come after it.
permutation insert restore commit present

# The past is the same for any snapshot, but a restore needs one that sees the present.
permutation snapshot insert commit later present restore end
permutation snapshot update commit restore end
