-- The engine checks privileges and keeps row security's order.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CREATE TABLE f (id int, tenant int, amount numeric, body text) USING flake;
SET flake.partition_rows = 3000;
INSERT INTO f SELECT g, 1 + g / 4000, CASE WHEN g < 4000 THEN 10 ELSE 0 END,
	CASE WHEN g < 4000 THEN 'open' ELSE 'hidden' END FROM generate_series(0, 8999) g;
CREATE FUNCTION only_open(text) RETURNS bool IMMUTABLE COST 0.0001 LANGUAGE plpgsql AS
	$$BEGIN ASSERT $1 = 'open'; RETURN true; END$$;
CREATE FUNCTION secret(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE AGGREGATE secret_sum(int) (sfunc = int4pl, stype = int);
REVOKE ALL ON FUNCTION secret, secret_sum FROM PUBLIC;
CREATE ROLE regress_flake_reader;
GRANT USAGE ON SCHEMA twins TO regress_flake_reader;

SET ROLE regress_flake_reader;
SELECT count(*) FROM f;
RESET ROLE;
GRANT SELECT (id) ON f TO regress_flake_reader;
SET ROLE regress_flake_reader;
SELECT count(*), max(id) FROM f;
SELECT max(tenant) FROM f;
SELECT sum(secret(id)) FROM f;
SELECT secret_sum(id) FROM f;
RESET ROLE;

GRANT SELECT ON f TO regress_flake_reader;
ALTER TABLE f ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON f USING (tenant + 0 = 1);
SET ROLE regress_flake_reader;
SELECT count(*), max(id) FROM f;
SELECT count(*), sum(100 / amount) FROM f WHERE only_open(body) AND 100 / amount > 1;

-- Only a leakproof condition prunes ahead of the policy.
SELECT condition, node('SELECT id FROM @ WHERE ' || condition) -> 'Partitions Scanned' AS scanned
FROM unnest(ARRAY['id < 10', 'amount > 5']) condition;
RESET ROLE;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_reader;
