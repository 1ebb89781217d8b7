# A statement that changes rows waits for the write lock, whichever rows it wants, and only then
# takes its snapshot. So it sees all that the holder did, the rows that it inserted too.

setup
{
	CREATE TABLE t (k int, v int) USING flake;
	CREATE TABLE copied (k int, v int) USING heap;
	INSERT INTO t VALUES (1, 10), (2, 20);
	CREATE VIEW ruled AS SELECT 0 AS step;
	CREATE RULE ruled_insert AS ON INSERT TO ruled DO INSTEAD
		(UPDATE t SET v = v + new.step; INSERT INTO copied SELECT * FROM t);
	CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN (SELECT sum(v) FROM t); END';
	CREATE FUNCTION in_sql() RETURNS void LANGUAGE sql AS 'UPDATE t SET v = v + 1';
}
teardown { DROP VIEW ruled; DROP FUNCTION total, in_sql; DROP TABLE t, copied; }

session holder
setup { BEGIN; }
step change { UPDATE t SET v = 100 WHERE k = 1; INSERT INTO t VALUES (3, 30); }
step change_nothing { UPDATE t SET v = 0 WHERE false OR k < 0; }
step only_insert { INSERT INTO t VALUES (4, 40); }
step save { SAVEPOINT s; }
step undo { ROLLBACK TO s; }
step commit { COMMIT; }
step abort { ROLLBACK; }

session waiter
setup { DEALLOCATE ALL; SET plan_cache_mode = force_generic_plan; }
step update { UPDATE t SET v = v + 1; }
step update_other_row { UPDATE t SET v = v + 1 WHERE k = 2; }
step delete { DELETE FROM t WHERE v >= 30; }
step prepare { PREPARE add(int) AS UPDATE t SET v = v + $1; EXECUTE add(0); }
step execute { EXECUTE add(1); }
step plpgsql { DO 'BEGIN UPDATE t SET v = v + 1; END'; }
step sql_function { SELECT in_sql(); }
step cte { WITH u AS (UPDATE t SET v = v + 1 RETURNING k) SELECT (SELECT count(*) FROM u) AS changed, sum(v) AS before FROM t; }
step rule { INSERT INTO ruled VALUES (1); SELECT * FROM copied ORDER BY k; }
step stable_function { UPDATE t SET v = total() WHERE k = 2; }
step cursor { BEGIN; DECLARE c CURSOR FOR SELECT * FROM t WHERE k = 3 FOR UPDATE; }
step current_of { FETCH c; UPDATE t SET v = 0 WHERE CURRENT OF c; COMMIT; }
step explain_analyze { DO 'BEGIN EXECUTE ''EXPLAIN ANALYZE UPDATE t SET v = v + 1''; END'; }
step explain { DO 'BEGIN EXECUTE ''EXPLAIN UPDATE t SET v = v + 1''; END'; }
step own_rows { BEGIN; INSERT INTO t VALUES (5, 50); UPDATE t SET v = v + 1; COMMIT; }
step insert { INSERT INTO t SELECT k + 10, v FROM t; }
step read_only { BEGIN READ ONLY; DELETE FROM t; }
step unprivileged { BEGIN; SET LOCAL ROLE pg_read_all_data; DELETE FROM t; }
step give_up { ROLLBACK; }
step read { SELECT string_agg(k || '=' || v, ' ' ORDER BY k) AS rows FROM t; }

permutation change update commit read
permutation change update abort read
permutation change_nothing update_other_row commit read
permutation change delete commit read

# However the statement is run.
permutation prepare change execute commit read
permutation change plpgsql commit read
permutation change sql_function commit read
permutation change cte commit read
permutation change rule commit read
permutation change stable_function commit read
permutation change cursor commit current_of read
permutation change explain_analyze commit read
permutation change own_rows commit read

# The lock goes with the savepoint that took it, and not with a later one.
permutation save change update undo commit read
permutation change save change_nothing undo update commit read

# Readers, inserters and statements that will not run never wait, and nobody waits for an inserter.
permutation change read insert explain read_only give_up unprivileged give_up commit read
permutation only_insert update delete commit read
