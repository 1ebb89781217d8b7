-- The engine checks privileges and keeps row security's order.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CREATE TABLE f (id int, tenant int, amount numeric, body text) USING flake WITH (autovacuum_enabled = off);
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

-- A join's filter and a Top-N's bound let no hidden row through to a condition.
SELECT count(*) FROM f a JOIN f b USING (id) WHERE only_open(a.body) AND b.id IN (5, 5000);
SELECT id FROM f WHERE only_open(body) ORDER BY id DESC LIMIT 1;
RESET ROLE;

-- Nor does a function above a barrier learn the size of a part of a group.
CREATE TABLE g USING flake AS SELECT g % 1000 AS k FROM generate_series(1, 30000) g;
CREATE VIEW totals WITH (security_barrier) AS SELECT k, count(*) AS n FROM g GROUP BY k;
CREATE FUNCTION only_whole(bigint) RETURNS bool IMMUTABLE COST 0.0001 LANGUAGE plpgsql AS
	$$BEGIN ASSERT $1 = 30; RETURN true; END$$;
SET enable_nestloop = off;
SET enable_mergejoin = off;
SELECT count(*) FROM totals WHERE only_whole(n)
	AND k IN (SELECT i FROM generate_series(0, 999) i WHERE i % 10 > 0 AND i + 0 BETWEEN 0 AND 1000);

DROP SCHEMA twins CASCADE;
DROP ROLE regress_flake_reader;
