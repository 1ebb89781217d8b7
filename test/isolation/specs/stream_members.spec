# A partition that comes or goes at the same time as a stream moves does not make it stale.

setup
{
	CREATE TABLE t (k int) PARTITION BY LIST (k);
	CREATE TABLE one PARTITION OF t FOR VALUES IN (1) USING flake;
	CREATE TABLE two (k int) USING flake;
	CREATE TABLE sink (k int) USING heap;
	INSERT INTO t VALUES (1);
}
setup { SELECT flake.create_stream('s', 't', append_only => true); }
teardown { DROP TABLE t, one, two, sink CASCADE; }

session ddl
setup { SET client_min_messages = warning; }
step attach { BEGIN; ALTER TABLE t ATTACH PARTITION two FOR VALUES IN (2); }
step commit { COMMIT; }
step detach { ALTER TABLE t DETACH PARTITION one CONCURRENTLY; }

session reader
step read { BEGIN; SELECT k FROM t; }
step leave { COMMIT; }

session loader
step reset { SELECT flake.reset_stream('s'); }
step write { INSERT INTO t VALUES (2); }
step consume { INSERT INTO sink SELECT k FROM s; }
step show { SELECT k FROM s; }

permutation attach reset commit write show
permutation read detach consume leave show
