-- The models that detect skew, and the pace that sizes slices. Times are in microseconds here.
CREATE FUNCTION pg_temp.is_skewed(by_rows bool, other_processes int, longest_idle bigint, own_rows bigint,
                                  other_rows bigint, held_time float8, moving_time float8) RETURNS bool
AS 'flake_unit', 'model_is_skewed' LANGUAGE c STRICT;
CREATE FUNCTION pg_temp.pace(units bigint[], times bigint[], OUT latest float8, OUT cautious float8,
                             OUT steady float8, OUT slice bigint)
AS 'flake_unit', 'model_pace' LANGUAGE c STRICT;

SELECT count(*) AS cases, array_agg(name) FILTER (
           WHERE pg_temp.is_skewed(false, others, idle, own, theirs, held, moving) <> by_time
              OR pg_temp.is_skewed(true, others, idle, own, theirs, held, moving) <> by_rows) AS wrong
FROM (VALUES
    ('nobody is idle',               1,       0, 1000, 1000, 9000, 20, false, false),
    ('within the grace period',      1,     999, 1000, 1000, 9000, 20, false, false),
    ('equal rows of unequal cost',   1,    1000, 1000, 1000, 9000, 20, true,  false),
    ('moving gains nothing',         1, 1000000, 1000, 1000,   20, 20, false, false),
    ('moving gains a little',        1, 1000000, 1000, 1000,   21, 20, true,  false),
    ('twice the other''s rows',      1,       0, 2000, 1000, 9000, 20, false, false),
    ('more than twice',              1,       0, 2001, 1000, 9000, 20, false, true),
    ('twice the others'' average',  31,       0,  200, 3100, 9000, 20, false, false),
    ('more than twice that',        31,       0,  201, 3100, 9000, 20, false, true),
    ('the others have no rows',     31,    5000,    1,    0, 9000, 20, true,  true),
    ('nobody has rows',              1,       0,    0,    0,    0, 20, false, false),
    ('alone',                        0,       0, 1000,    0, 9000, 20, false, false),
    ('very many rows',            1023,       0, 2^50, 2^58, 9000, 20, false, true)
) v (name, others, idle, own_rows, other_rows, held, moving, by_time, by_rows),
  LATERAL (SELECT own_rows::bigint AS own, other_rows::bigint AS theirs) r;

-- A slice is as many units as take half a millisecond at the cautious pace, and at least one.
SELECT name, pace.*
FROM (VALUES ('unknown', '{}'::bigint[], '{}'::bigint[]),
             ('once', '{100}', '{1000}'),
             ('twice', '{100,50}', '{1000,500}'),
             ('slower than a slice', '{1,1}', '{9000,9000}'),
             ('a burst', '{100,100}', '{100,10000}'),
             ('a first call that compiles', '{1,1}', '{400,4}'),
             ('and later calls', '{1,1,1,1}', '{400,4,4,4}'),
             ('too fast for the clock', '{1000}', '{0}')) v (name, units, times),
     pg_temp.pace(units, times) pace;
