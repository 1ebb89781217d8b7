\set ECHO none
\i format_fixture.sql
\set ECHO all
CREATE FUNCTION pg_temp.blocks(partition bytea, value anyelement) RETURNS bigint
AS 'flake_unit', 'format_look_up' LANGUAGE c STRICT;

-- Only hash keys get a filter. The round trip looks up every row in it.
SELECT name, encoding LIKE '%Bloom%' AS has_filter FROM pg_temp.round_trip($$
    SELECT md5(i::text)::uuid AS uuid, sha256(int4send(i)) AS digest, md5(i::text) AS hex,
           md5(i::text)::char(40) AS padded, nullif(md5(i::text), md5((i / 9 * 9)::text)) AS some_null,
           md5((i / 2)::text)::uuid AS twice, hashint8extended(i, 0) AS wide,
           md5((i % 100)::text) AS few, lpad(to_hex(i), 8, '0') || md5(i::text) AS rising,
           left(md5(i::text), 20 + i % 9) AS uneven, sha512(int4send(i)) || 'x' AS long,
           hashint4(i)::int8 AS narrow, sqrt(i) AS float, NULL::uuid AS nothing
    FROM generate_series(1, 16000) i
$$);
SELECT encoding FROM pg_temp.round_trip('SELECT md5(i::text)::uuid FROM generate_series(1, 17000) i');
SELECT n, pg_temp.blocks(pg_temp.encoded(format('SELECT md5(i::text) FROM generate_series(1, %s) i', n)),
                         md5('1')) AS blocks
FROM unnest('{6144,8000}'::int[]) n;

-- What reaches disk never changes: the filters are the last 48 segments of 516 bytes.
SELECT pg_temp.encoded('SELECT md5(i::text) FROM generate_series(1, 16384) i') AS texts,
       pg_temp.encoded('SELECT (''x'' || left(md5(i::text), 16))::bit(64)::int8
                        FROM generate_series(1, 16384) i') AS numbers \gset
SELECT md5(substr(p, length(p) - 48 * 516 + 1)) FROM unnest(ARRAY[:'texts', :'numbers']::bytea[]) p;
SELECT i, pg_temp.blocks(:'texts', md5(i::text))::bit(8) AS text,
       pg_temp.blocks(:'texts', md5(i::text) || '  ')::bit(8) AS padded,
       pg_temp.blocks(:'numbers', ('x' || left(md5(i::text), 16))::bit(64)::int8)::bit(8) AS number
FROM unnest('{0,1,2048,2049,16384}'::int[]) i;

SELECT round(avg(bit_count(pg_temp.blocks(:'texts', md5(i::text))::bit(8))) / 8, 3) AS false_blocks
FROM generate_series(-5000, -1) i;

-- A changed byte is reported by the lookups that read its segment.
SELECT count(pg_temp.blocks(set_byte(p, length(p) - 100, get_byte(p, length(p) - 100) # 1), md5(i::text)))
FROM CAST(:'texts' AS bytea) p, generate_series(1, 1000) i;
