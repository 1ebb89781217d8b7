# An upsert finds no conflict, and meets one when it inserts. An index expression, which runs once
# for the check and once for the insert, holds it up in between.

setup
{
	CREATE FUNCTION gate(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	DECLARE
		calls int := current_setting('test.calls')::int + 1;
	BEGIN
		PERFORM set_config('test.calls', calls::text, false);
		IF calls = 2 THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN k;
	END $$;
	CREATE TABLE t (k int, who text) USING flake;
	CREATE UNIQUE INDEX ON t (gate(k));
	CREATE UNIQUE INDEX ON t (who);
}
teardown { DROP TABLE t; DROP FUNCTION gate; }

session keeper
setup { SET test.calls = 2; }
step close { SELECT pg_advisory_lock(1); }
step open { SELECT pg_advisory_unlock(1); }
step take_key { INSERT INTO t VALUES (1, 'keeper'); }
step take_name { INSERT INTO t VALUES (2, 'loser'); }
step read { SELECT * FROM t ORDER BY k; }

session loser
setup { SET test.calls = 0; BEGIN; }
step ignore { INSERT INTO t VALUES (1, 'loser') ON CONFLICT DO NOTHING; }
step upsert { INSERT INTO t VALUES (1, 'loser') ON CONFLICT (gate(k)) DO UPDATE SET who = t.who || ', loser'; }
step commit { COMMIT; }

# The loser's row is taken back, so nobody waits for the index entries that it leaves.
permutation close ignore take_key open take_name(ignore) commit read
permutation close upsert take_key open take_name(upsert) commit read
