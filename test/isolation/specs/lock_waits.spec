# A wait for a table's lock is an ordinary one: it shows, times out and is checked for deadlock.

setup
{
	CREATE TABLE t (v int) USING flake;
	CREATE TABLE u (v int) USING flake;
	INSERT INTO t VALUES (0);
	INSERT INTO u VALUES (0);
}
teardown { DROP TABLE t, u; }

session one
setup { BEGIN; SET LOCAL deadlock_timeout = '100s'; }
step one_updates_t { UPDATE t SET v = v + 1; }
step one_updates_u { UPDATE u SET v = v + 1; }
step one_ends { COMMIT; }

session two
setup { BEGIN; SET LOCAL deadlock_timeout = '100s'; }
step two_is_impatient { SET LOCAL lock_timeout = '10ms'; }
step two_is_suspicious { SET LOCAL deadlock_timeout = '10ms'; }
step two_updates_t { UPDATE t SET v = v + 10; }
step two_deletes_t { DELETE FROM t; }
step two_updates_u { UPDATE u SET v = v + 10; }
step two_ends { COMMIT; }

session watcher
step locks
{
	SELECT objid::regclass, objsubid, mode, granted,
		   pg_blocking_pids(pid) = array(SELECT pid FROM pg_locks held WHERE held.objid = l.objid AND granted)
			   AS blocked_by_holder
	FROM pg_locks l WHERE classid = 'pg_class'::regclass AND objid IN ('t'::regclass, 'u'::regclass)
	ORDER BY granted DESC, objsubid;
}
step read { SELECT (TABLE t) AS t, (TABLE u) AS u; }

permutation one_updates_t two_deletes_t locks one_ends locks two_ends locks
permutation one_updates_t two_is_impatient two_updates_t(*) two_ends one_ends read
permutation two_is_suspicious one_updates_t two_updates_u one_updates_u(two_updates_t) two_updates_t(*) two_ends one_ends read
