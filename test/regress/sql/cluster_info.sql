-- flake.clustering_info().
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/clustering.psql
\set ECHO all
SET flake.inline_rows = 0;
CREATE PROCEDURE ranges(ranges int[]) LANGUAGE plpgsql AS $$
DECLARE
	ends int[];
BEGIN
	TRUNCATE f;
	FOREACH ends SLICE 1 IN ARRAY ranges LOOP
		INSERT INTO f SELECT unnest(ends);
		COMMIT;
	END LOOP;
END $$;

-- Empty, apart, touching, all alike, a chain, one over many, constants, and NULLs, which come last.
CALL clustered_twins('a int', 'a');
SELECT info();
CALL ranges('{{5,6},{1,2},{3,4}}');
SELECT info();
CALL ranges('{{1,2},{2,2},{2,2},{2,3}}');
SELECT info();
CALL ranges('{{1,9},{1,9},{1,9}}');
SELECT info();
CALL ranges('{{1,4},{3,6},{5,8}}');
SELECT info();
CALL ranges('{{0,9},{1,2},{3,4},{5,5},{5,5},{10,11}}');
SELECT info();
CALL ranges('{{1,NULL},{7,8},{NULL,NULL}}');
SELECT info();

-- Against the definition, from statistics and from a scan.
SELECT array_agg(ARRAY[scatter(i), scatter(i) + 1 + scatter(i * i) / 5]) AS list
FROM generate_series(1, 40) i \gset
CALL ranges(:'list');
WITH r AS (SELECT partition, int4range(min::int, max::int) AS r FROM flake.column_chunks
	WHERE relation = 'f'::regclass)
SELECT round(avg((SELECT count(*) - 1 FROM r o WHERE o.r && r.r)), 2),
	round(avg((SELECT max((SELECT count(*) FROM r o WHERE o.r @> lower(p.r)))
		FROM r p WHERE r.r @> lower(p.r))), 2)
FROM r;
SELECT info(), info('{a::numeric}') = info(), info('{a + 0}') = info(), info('{-a}') = info();

-- Each type and order, by a column's statistics where they serve, and by a scan.
CREATE TYPE mood AS ENUM ('c', 'b', 'a');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CALL clustered_twins('n numeric, x float8, s text COLLATE "C", v varchar, long text COLLATE "C", c char(9),
	u uuid, m mood, d positive, ts timestamp, a int[], o oid', 'n');
INSERT INTO f SELECT CASE i WHEN 7 THEN 'NaN' ELSE k / 8.0 END, nullif(k, 500) * -0.5, k, k,
	repeat('x', 70) || k, k, lpad(k::text, 32, '0')::uuid, (enum_range(NULL::mood))[i / 400 + 1], k,
	'2026-01-01'::date + k * interval '1 hour', ARRAY[k], 2147483000::int8 + k
FROM generate_series(1, 1000) i, LATERAL (SELECT 100 + i + scatter(i) % (i / 3 + 1)) _(k);
ALTER TABLE f ADD later int DEFAULT 3;
SELECT key, info(ARRAY[key]) = info(ARRAY[format('coalesce(%s, %1$s)', key)])
FROM unnest('{n, x, s, v, long, c, u, m, d, ts, a, o, o::int, later, ts::date}'::text[]
	|| $$date_trunc('week', ts)$$::text) key;
SELECT info('{later}'), info('{later, d}') = info('{d}'), info('{m, d}');

-- Inline rows are partitions too.
RESET flake.inline_rows;
CALL clustered_twins('a int, secret int', 'a');
INSERT INTO f SELECT i, i FROM generate_series(1, 200) i;
INSERT INTO f VALUES (1), (200);
SELECT info();

-- Bad input.
CREATE TABLE unclustered (a int) USING flake;
SELECT refusal(format('SELECT flake.clustering_info(%s)', arguments)) FROM unnest(ARRAY['NULL', '0',
	$$'h', '{a}'$$, $$'unclustered'$$, $$'unclustered', '{}'$$, $$'f', '{b}'$$, $$'f', '{NULL}'$$,
	$$'f', '{1 / (a - 5)}'$$]) arguments;

-- It takes SELECT on the keys' columns. The table's keys run as its owner, and given ones as the caller.
CREATE ROLE regress_cluster_owner;
CREATE ROLE regress_cluster_reader;
GRANT USAGE ON SCHEMA twins TO regress_cluster_owner, regress_cluster_reader;
CREATE FUNCTION tell(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RAISE '%', current_user; END $$;
ALTER TABLE f OWNER TO regress_cluster_owner;
SET ROLE regress_cluster_reader;
SELECT refusal('SELECT info()');
RESET ROLE;
GRANT SELECT (a) ON f TO regress_cluster_reader;
SET ROLE regress_cluster_reader;
SELECT info(), refusal($$SELECT info('{a + secret}')$$), refusal($$SELECT info('{tell(a)}')$$);
RESET ROLE;
SELECT flake.set_options('f', cluster_by => '{tell(a)}');
SELECT refusal('SELECT info()'), refusal($$SELECT flake.recluster('f')$$);
SELECT flake.set_options('f', cluster_by => '{a, secret}');
SET ROLE regress_cluster_reader;
SELECT refusal('SELECT info()'), refusal($$SELECT flake.recluster('f')$$);
RESET ROLE;
ALTER TABLE f ENABLE ROW LEVEL SECURITY;
SET ROLE regress_cluster_reader;
SELECT refusal($$SELECT info('{a}')$$);
RESET ROLE;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_cluster_owner, regress_cluster_reader;
