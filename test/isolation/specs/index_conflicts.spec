# A constraint check that meets a row in another transaction's memory waits when it would on heap,
# and never computes an index expression from values that no row has.

setup
{
	CREATE FUNCTION span(first int) RETURNS int4range LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		ASSERT first IS NOT NULL;
		RETURN int4range(first, first + 10);
	END $$;
	CREATE TABLE plain (area circle, EXCLUDE USING gist (area WITH &&)) USING flake;
	CREATE TABLE computed (first int, EXCLUDE USING gist (span(first) WITH &&)) USING flake;
	CREATE TABLE deferred (first int, EXCLUDE USING gist (span(first) WITH &&) INITIALLY DEFERRED) USING flake;
	CREATE TABLE keyed (first int, count int DEFAULT 1) USING flake;
	CREATE UNIQUE INDEX ON keyed (span(first));
}
teardown
{
	DROP TABLE plain, computed, deferred, keyed;
	DROP FUNCTION span;
}

session first
setup { BEGIN; }
step first_inserts
{
	INSERT INTO plain VALUES ('((0, 0), 1)');
	INSERT INTO computed VALUES (0);
	INSERT INTO deferred VALUES (0);
	INSERT INTO keyed VALUES (0);
}
step first_commits { COMMIT; }
step first_aborts { ROLLBACK; }

session second
setup { BEGIN; }
step overlaps { INSERT INTO plain VALUES ('((1, 1), 1)'); }
step only_boxes_overlap { INSERT INTO plain VALUES ('((1.9, 1.9), 1)'); }
step computes { INSERT INTO computed VALUES (5); }
step computes_apart { INSERT INTO computed VALUES (50); }
step skips { INSERT INTO computed VALUES (5) ON CONFLICT DO NOTHING RETURNING first; }
step defers { INSERT INTO deferred VALUES (5); }
step counts { INSERT INTO keyed VALUES (0) ON CONFLICT (span(first)) DO UPDATE SET count = keyed.count + 1 RETURNING count; }
step second_commits { COMMIT; }

permutation first_inserts overlaps first_commits second_commits
permutation first_inserts overlaps first_aborts second_commits
permutation first_inserts only_boxes_overlap first_commits second_commits
permutation first_inserts computes_apart computes first_commits second_commits
permutation first_inserts computes first_aborts second_commits
permutation first_inserts skips first_commits second_commits
permutation first_inserts skips first_aborts second_commits
permutation first_inserts defers second_commits first_aborts
permutation first_inserts first_commits defers second_commits
permutation first_inserts counts first_commits second_commits
permutation first_inserts counts first_aborts second_commits
