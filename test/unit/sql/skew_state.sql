-- The state machine of an adaptive edge.
CREATE TYPE pg_temp.machine AS (state text, is_forced bool, batches int);
CREATE FUNCTION pg_temp.step(pg_temp.machine, event text) RETURNS pg_temp.machine
AS 'flake_unit', 'edge_step' LANGUAGE c STRICT;
CREATE FUNCTION pg_temp.transitions() RETURNS int AS 'flake_unit', 'edge_transitions' LANGUAGE c;

CREATE TEMP TABLE expected (state, event, plain, forced) AS VALUES
    ('INITIAL',        'batch sent',    'DECIDING',       'LOAD_BALANCING'),
    ('INITIAL',        'skew detected', 'INITIAL',        'INITIAL'),
    ('INITIAL',        'skew gone',     'INITIAL',        'INITIAL'),
    ('INITIAL',        'end of input',  'LOCAL',          'LOAD_BALANCING'),
    ('DECIDING',       'batch sent',    'DECIDING',       'DECIDING'),
    ('DECIDING',       'skew detected', 'LOAD_BALANCING', 'LOAD_BALANCING'),
    ('DECIDING',       'skew gone',     'DECIDING',       'DECIDING'),
    ('DECIDING',       'end of input',  'LOCAL',          'LOAD_BALANCING'),
    ('LOCAL',          'batch sent',    'LOCAL',          'LOCAL'),
    ('LOCAL',          'skew detected', 'LOAD_BALANCING', 'LOAD_BALANCING'),
    ('LOCAL',          'skew gone',     'LOCAL',          'LOCAL'),
    ('LOCAL',          'end of input',  'LOCAL',          'LOCAL'),
    ('LOAD_BALANCING', 'batch sent',    'LOAD_BALANCING', 'LOAD_BALANCING'),
    ('LOAD_BALANCING', 'skew detected', 'LOAD_BALANCING', 'LOAD_BALANCING'),
    ('LOAD_BALANCING', 'skew gone',     'LOCAL',          'LOAD_BALANCING'),
    ('LOAD_BALANCING', 'end of input',  'LOAD_BALANCING', 'LOAD_BALANCING');
SELECT count(DISTINCT (state, event)) = pg_temp.transitions() AS is_complete FROM expected;

-- Only batches that are sent while DECIDING count, and the 16th settles for LOCAL.
WITH steps AS (
    SELECT before, event, pg_temp.step(before, event) AS actual,
           ROW(CASE WHEN counts AND batches = 15 THEN 'LOCAL' WHEN is_forced THEN forced ELSE plain END,
               is_forced, batches + counts::int)::pg_temp.machine AS wanted
    FROM expected, unnest('{f,t}'::bool[]) is_forced, generate_series(0, 15) batches,
         LATERAL (SELECT ROW(state, is_forced, batches)::pg_temp.machine AS before,
                         (state, event) = ('DECIDING', 'batch sent') AS counts) s)
SELECT count(*) AS steps, array_agg(steps) FILTER (WHERE actual IS DISTINCT FROM wanted) AS wrong FROM steps;

-- From the start, an edge can go back and forth. A forced one only ever balances.
WITH RECURSIVE moves (before, after) AS (
    SELECT NULL::pg_temp.machine, ROW('INITIAL', is_forced, 0)::pg_temp.machine FROM unnest('{f,t}'::bool[]) is_forced
    UNION
    SELECT after, pg_temp.step(after, event) FROM moves, (SELECT DISTINCT event FROM expected) e)
SELECT DISTINCT (after).is_forced, (before).state AS before, (after).state AS after
FROM moves WHERE (before).state <> (after).state ORDER BY 1, 2, 3;
