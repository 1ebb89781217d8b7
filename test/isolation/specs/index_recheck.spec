# An UPDATE of heap that meets a changed row runs its subquery again in a copy of the plan. A bitmap
# scan there must not prefetch either, since these rows' blocks are beyond the end of the file.

setup
{
	CREATE TABLE far (id int) USING flake;
	CREATE INDEX ON far (id);
	SELECT flake.debug_skip_rows('far', 40000000);
	INSERT INTO far SELECT generate_series(1, 2000);
	CREATE TABLE totals (bound int, total bigint) USING heap;
	INSERT INTO totals VALUES (1000);
}
teardown { DROP TABLE far, totals; }

session first
step raise { BEGIN; UPDATE totals SET bound = 2000; }
step commit { COMMIT; }

session second
setup { SET flake.engine = off; SET enable_seqscan = off; SET enable_indexscan = off; SET effective_io_concurrency = 16; }
step add_up { UPDATE totals SET total = (SELECT sum(id) FROM far WHERE id <= bound) RETURNING total; }

permutation raise add_up commit
