\set ECHO none
\i format_fixture.sql
\set ECHO all
CREATE FUNCTION pg_temp.merged(bytea, bytea) RETURNS text
AS 'flake_unit', 'format_merge' LANGUAGE c STRICT;
CREATE FUNCTION pg_temp.builder_memory(query text) RETURNS bigint
AS 'flake_unit', 'format_builder_memory' LANGUAGE c STRICT;

-- Zones and sketches of two partitions merge, in either order.
SELECT replace(pg_temp.merged(a, b), repeat('x', 60), '<60 x>') AS merged,
       pg_temp.merged(a, b) = pg_temp.merged(b, a) AS commutes
FROM (VALUES ('(1), (5)', '(-3), (5), (NULL)'),
             ('(NULL::int)', '(2)'),
             ('(NULL::int)', '(NULL::int)'),
             ('(1.5), (20)', '(1.500), (-0.001)'),
             ('(1e17)', '(0.001)'),
             ('(1.0), (''NaN'')', '(1.00)'),
             ('(''NaN''::float8), (0)', '(-''NaN''::float8), (''-0''), (-1)'),
             ('(''ab'')', '(''abc''), (''a'')'),
             ('(repeat(''x'', 64))', '(repeat(''x'', 65))'),
             ('(repeat(''x'', 63))', '(repeat(''x'', 65))'),
             ('(''y'')', '(repeat(''x'', 65))')) AS pair (first, second),
     pg_temp.encoded('VALUES ' || first) a, pg_temp.encoded('VALUES ' || second) b;

-- Two overlapping partitions of n values have 1.5 n. The standard error is 6.5%.
SELECT count(*) AS cases, max(abs(error)) < 0.2 AS all_close, abs(avg(error)) < 0.03 AS unbiased
FROM (SELECT split_part(pg_temp.merged(pg_temp.encoded(format(query, value, 0, n)),
                                       pg_temp.encoded(format(query, value, n / 2, n))), ' ', 1)::int
                 / (1.5 * n) - 1 AS error
      FROM unnest('{10,100,500,3000,40000}'::int[]) n,
           unnest(ARRAY['i', 'i::bigint << 32', 'i * 0.01', 'i / 8.0::float8', 'i::text',
                        '''a common start '' || i || '' and end''']) value,
           format('SELECT %%s FROM generate_series(%%2$s + 1, %%2$s + %%3$s) i') query) s;

-- A builder's memory follows its rows: here 12 bytes a row in each pair of columns.
SELECT n, pg_temp.builder_memory(format('SELECT %s FROM generate_series(1, %s) i', list, n))
              BETWEEN 500 * 12 * n AND 500 * Least(400 + 80 * n, 8000 + 18 * n) AS proportional
FROM unnest('{1,100,3000}'::int[]) n,
     (SELECT string_agg('i, ''four''::text', ', ') FROM generate_series(1, 500)) AS columns (list);
