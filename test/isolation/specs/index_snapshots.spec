# An old snapshot sees the same rows through an index that was built after it, and after a rewrite.
# A concurrent build takes in what is written meanwhile.

setup
{
	CREATE TABLE t (id int, span int4range) USING flake;
	CREATE INDEX by_span ON t USING gist (span);
	INSERT INTO t SELECT i, int4range(i, i + 1) FROM generate_series(1, 1000) i;
	CREATE FUNCTION passes_gate(id int) RETURNS boolean LANGUAGE sql IMMUTABLE
	AS 'SELECT id <> 900 OR pg_advisory_xact_lock_shared(1) IS NOT NULL';
}
teardown { DROP TABLE t; DROP FUNCTION passes_gate; }

session old
setup { SET flake.engine = off; SET enable_seqscan = off; }
step begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS begun; }
step read { SELECT array(SELECT id FROM t WHERE id < 6 ORDER BY id), (SELECT count(*) FROM t); }
step commit { COMMIT; }

session writer
step change { DELETE FROM t WHERE id IN (1, 500); UPDATE t SET id = -id WHERE id IN (2, 3); INSERT INTO t VALUES (1); }
step begin_writing { BEGIN; INSERT INTO t VALUES (-10); }
step write_more { INSERT INTO t VALUES (-11); DELETE FROM t WHERE id = 4; COMMIT; }
step close_gate { SELECT pg_advisory_lock(1); }
step insert_duplicate { INSERT INTO t VALUES (7); }
step open_gate { SELECT pg_advisory_unlock(1); }

session builder
step index_slowly { CREATE UNIQUE INDEX CONCURRENTLY by_id ON t (id) WHERE id < 6 OR passes_gate(id); }
step index { CREATE UNIQUE INDEX by_id ON t (id); }
step index_concurrently { CREATE UNIQUE INDEX CONCURRENTLY by_id ON t (id); }
step compact { SELECT flake.compact('t') IS NOT NULL AS compacted; }
step vacuum_full { VACUUM FULL t; }
step sort { CLUSTER t USING by_id; }
step follow { CLUSTER t USING by_span; }

permutation begin change index read commit read
permutation begin change compact index read commit read
permutation index begin change vacuum_full vacuum_full read commit read
permutation index begin change compact sort read commit read
permutation index begin change follow compact read commit read
permutation begin_writing index_concurrently write_more read

# These rows are written after the build's snapshot, so only its second scan finds them.
permutation close_gate index_slowly change open_gate read
permutation close_gate index_slowly insert_duplicate open_gate
