# flake.once() waits for the transaction that holds a request, and sees its end at any isolation level.

setup
{
	CREATE TABLE t (who text) USING flake;

	-- Requests outlive a permutation, so each has its own.
	SET LOCAL client_min_messages = warning;
	CREATE SEQUENCE IF NOT EXISTS permutations;
	DO 'BEGIN PERFORM nextval(''permutations''); END';
	CREATE FUNCTION once(id text) RETURNS boolean
	RETURN flake.once(id || (SELECT last_value FROM permutations));
}
teardown { DROP FUNCTION once; DROP TABLE t; }

session first
step begin1 { BEGIN; }
step serial1 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step save1 { SAVEPOINT s; }
step a1 { SELECT once('a'); }
step b1 { SELECT once('b'); }
step write1 { INSERT INTO t VALUES ('first'); }
step undo1 { ROLLBACK TO s; }
step release1 { RELEASE s; }
step commit1 { COMMIT; }
step abort1 { ROLLBACK; }
step prepare1 { PREPARE TRANSACTION 'flake_once'; }
step finish1 { COMMIT PREPARED 'flake_once'; }
step cancel1 { ROLLBACK PREPARED 'flake_once'; }

session second
step begin2 { BEGIN; }
step repeatable2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step serial2 { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step a2 { SELECT once('a'); }
step b2 { SELECT once('b'); }
step write2 { INSERT INTO t VALUES ('second'); }
step commit2 { COMMIT; }
step abort2 { ROLLBACK; }

# The isolation tester sees no wait for a prepared transaction, so this times out instead.
step try2
{
	DO $$
	BEGIN
		SET LOCAL lock_timeout = '20ms';
		PERFORM once('a');
	EXCEPTION WHEN lock_not_available THEN
		RAISE NOTICE 'held';
	END $$;
}

session third
step load3 { INSERT INTO t SELECT 'third' WHERE once('a'); }
step show { SELECT * FROM t ORDER BY who; }

permutation begin1 a1 write1 begin2 a2 commit1 write2 commit2 show
permutation begin1 a1 write1 begin2 a2 abort1 write2 commit2 show

# A commit after the snapshot counts, with and without a wait.
permutation repeatable2 begin1 a1 a2 commit1 commit2
permutation serial2 serial1 a1 commit1 a2 commit2

# Different requests do not conflict.
permutation serial1 serial2 a1 b2 write1 write2 commit1 commit2 show

permutation begin1 save1 a1 begin2 a2 undo1 a1 commit2 commit1
permutation begin1 save1 a1 a2 release1 commit1
permutation begin1 a1 prepare1 try2 finish1 a2
permutation begin1 a1 prepare1 try2 cancel1 a2

# The request passes from one to the next.
permutation begin1 a1 write1 begin2 a2 abort1 write2 load3 abort2 show
permutation begin1 b1 begin2 b2 load3 commit1 commit2 show
