-- flake.skew_trace: which statement a trace is of, who may see it, and what it holds.
SET flake.engine = force;
SET flake.skew_handling = force;
SET max_parallel_workers_per_gather = 0;
SET parallel_setup_cost = 0;
SET jit = off;
CREATE SCHEMA traces;
SET search_path = traces;
CREATE TABLE first USING flake AS SELECT generate_series(1, 5000) AS id;
CREATE TABLE second USING flake AS TABLE first;
CREATE TABLE target (id int) USING flake;
CREATE FUNCTION work(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS 'BEGIN RETURN id; END';
SET max_parallel_workers_per_gather = 1;

CREATE FUNCTION events(statement bigint = NULL) RETURNS TABLE (team int, track text, event jsonb) LANGUAGE sql AS $$
	WITH events AS (SELECT jsonb_array_elements(flake.skew_trace(statement)::jsonb -> 'traceEvents') AS e)
	SELECT (event.e ->> 'pid')::int, track.e #>> '{args,name}', event.e
	FROM events event JOIN events track ON track.e -> 'tid' = event.e -> 'tid' AND track.e ->> 'name' = 'thread_name'
	WHERE event.e ->> 'ph' <> 'M'
$$;
CREATE FUNCTION edges(statement bigint = NULL) RETURNS text[] LANGUAGE sql AS $$
	SELECT array_agg(DISTINCT team || ' ' || substr(track, 9)) FROM events(statement) WHERE track LIKE 'leader: %'
$$;

SELECT flake.skew_trace();

-- Each process has a track for its work and one for the edge. What is given is taken.
SELECT sum(work(id)) FROM first WHERE id % 500 = 0;
SELECT DISTINCT track, event ->> 'name' AS slice FROM events()
WHERE event ->> 'ph' = 'X' AND event ->> 'name' <> 'idle' ORDER BY 1, 2;
SELECT count(*) > 0 AS moved, sum((event #> '{args,rows}')::int * CASE event ->> 'name' WHEN 'gave' THEN 1 ELSE -1 END) AS lost
FROM events() WHERE event ->> 'name' IN ('gave', 'took');

-- On a track, each slice starts where the one before ends.
SELECT count(*) AS gaps_and_overlaps
FROM (SELECT start - lag(start + length) OVER (PARTITION BY track ORDER BY start, length) AS gap
      FROM (SELECT track, (event -> 'ts')::bigint AS start, (event -> 'dur')::bigint AS length FROM events()
            WHERE event ->> 'ph' = 'X') slices) gaps
WHERE gap <> 0;

-- Statements without workers leave the trace alone, and so does one that fails.
SELECT 1 / 0;
SELECT edges();

-- The queries of a function are statements of their own.
DO $$
BEGIN
	PERFORM sum(work(id)) FROM second WHERE id % 500 = 0;
	RAISE NOTICE '%', edges();
	PERFORM sum(work(id)) FROM first WHERE id % 500 = 0;
	RAISE NOTICE '%', edges();
END $$;

-- A statement's teams are together, up to a limit, and so are those of a cursor's fetches.
SELECT (SELECT sum(work(id)) FROM first WHERE id % 500 = 0), (SELECT sum(work(id)) FROM second WHERE id % 500 = 0);
SELECT edges();
BEGIN;
DECLARE sums CURSOR FOR SELECT (SELECT sum(work(id)) FROM first WHERE id % 1000 = n) FROM generate_series(1, 35) n;
MOVE 5 FROM sums;
MOVE ALL FROM sums;
COMMIT;
SELECT count(DISTINCT team) AS teams, flake.skew_trace()::jsonb -> 'metadata' AS metadata FROM events();
SELECT substring(flake.skew_trace(format => 'dot') FROM 'later teams[^"]*');

-- A statement that changes a table is found by its id, until eight later ones have traces.
INSERT INTO target SELECT sum(work(id)) FROM second WHERE id % 500 = 0;
SELECT flake.last_statement_id() AS inserted \gset
CREATE TABLE made USING flake AS SELECT sum(work(id)) FROM first WHERE id % 500 = 0;
SELECT flake.last_statement_id() AS created \gset
WITH added AS (INSERT INTO target SELECT sum(work(id)) FROM first WHERE id % 500 = 0) SELECT;
SELECT edges(:inserted), edges(:created), edges(flake.last_statement_id());
DO 'BEGIN FOR i IN 1..6 LOOP PERFORM sum(work(id)) FROM first WHERE id = i; END LOOP; END';
SELECT edges(:created);
\set VERBOSITY sqlstate
SELECT flake.skew_trace(:inserted);

-- A change without workers has no trace, even just after a query that had them.
BEGIN;
SELECT sum(work(id)) FROM first WHERE id % 500 = 0;
UPDATE target SET id = 0 WHERE xmin IS NOT NULL;
SELECT flake.skew_trace(flake.last_statement_id());
ROLLBACK;
\set VERBOSITY default

SELECT flake.skew_trace(0);
SELECT flake.skew_trace(format => 'svg');
SELECT flake.skew_trace(format => NULL);

-- A role sees only what it ran: not its predecessor's query, nor a definer's, even through a cursor.
CREATE ROLE regress_tracer;
GRANT USAGE ON SCHEMA traces TO regress_tracer;
GRANT SELECT ON second TO regress_tracer;
CREATE FUNCTION secret_sum() RETURNS bigint LANGUAGE sql SECURITY DEFINER
AS 'SELECT sum(work(id)) FROM first WHERE id % 500 = 0';
CREATE FUNCTION secret_cursor(sums refcursor) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
AS 'BEGIN OPEN sums FOR SELECT sum(work(id)) FROM first WHERE id % 500 = 0; END';
SET ROLE regress_tracer;
SELECT flake.skew_trace();
\set VERBOSITY sqlstate
SELECT flake.skew_trace(flake.last_statement_id());
SELECT sum(work(id)) FROM second WHERE id % 500 = 0;
SELECT edges();
SELECT secret_sum();
SELECT flake.skew_trace();
SELECT sum(work(id)) FROM second WHERE id % 500 = 0;
BEGIN;
SELECT secret_cursor('sums');
FETCH sums;
COMMIT;
SELECT flake.skew_trace();
SELECT sum(work(id)) FROM second WHERE id % 500 = 0;
RESET ROLE;
SELECT edges();

SET client_min_messages = warning;
DROP SCHEMA traces CASCADE;
DROP ROLE regress_tracer;
