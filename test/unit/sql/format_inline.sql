-- Inline rows and sets of row numbers. format_round_trip.sql reads every type back from inline rows.
\set ECHO none
\i format_fixture.sql
\set ECHO all
CREATE FUNCTION pg_temp.inlined(query text) RETURNS bytea
AS 'flake_unit', 'inline_encode' LANGUAGE c STRICT;
CREATE FUNCTION pg_temp.field(bytea, column_id int, missing anyelement) RETURNS anyelement
AS 'flake_unit', 'inline_decode' LANGUAGE c;
CREATE FUNCTION pg_temp.refused_rows(query text, trials int) RETURNS float8
AS 'flake_unit', 'inline_mutate' LANGUAGE c STRICT;
CREATE FUNCTION pg_temp.refused_sets(trials int) RETURNS float8
AS 'flake_unit', 'rowset_trials' LANGUAGE c STRICT;
CREATE FUNCTION pg_temp.row_set(bigint[]) RETURNS bytea
AS 'flake_unit', 'rowset_encode' LANGUAGE c STRICT;

-- These bytes reach disk. The first row is the example in docs/format.md.
SELECT columns, pg_temp.inlined('SELECT ' || columns)
FROM (VALUES ($$7, NULL::int, ''::void, 'abc', -1000$$), (''), ('true, false'), ($$'', 1.5$$),
             ('-16, 15, 16'), ('33554431, 33554432, -2147483648'), ('9223372036854775807'),
             ('0::float8, 1.5::float8, 1.5::float4')) v (columns);

-- A column that a row does not have reads as its default, and a stored NULL does not.
SELECT id, pg_temp.field('\x3900070e616263bd3e', id, 99) FROM unnest('{1,2,3,5,6}'::int[]) id;
SELECT id, pg_temp.field('\x3900070e616263bd3e', id, 'default'::text) FROM unnest('{2,3,4,6}'::int[]) id;

-- A field must be whole, and fit its column.
SELECT pg_temp.field('\x0e6162', 1, ''::text);
SELECT pg_temp.field('\xbd', 1, 0);
SELECT pg_temp.field('\x39', 1, ''::text);
SELECT pg_temp.field('\x0e616263', 1, 0);
SELECT pg_temp.field('\x0e616263', 1, NULL::uuid);

-- A changed row is refused or gives other values, but is never read past its end.
SELECT pg_temp.refused_rows(query, 20000) BETWEEN 0.1 AND 0.99 AS some_refused
FROM (VALUES (pg_temp.sample(1)),
             ($$SELECT md5('a')::uuid, 'c'::cstring, 1.5::float4, 'NaN'::numeric, 2::int2, name 'n'$$)) v (query);

-- The first set is the example in docs/format.md.
SELECT pg_temp.row_set(5 || array(SELECT generate_series(128::bigint, 256)) || 258);
SELECT pg_temp.row_set('{}') AS empty, pg_temp.row_set('{1099511627775}') AS last;
SELECT pg_temp.refused_sets(1000) BETWEEN 0.1 AND 0.9 AS some_refused;
