-- The shortcuts of scans and groupings that depend on the values give heap's results.
\set ECHO none
\i test/regress/twins.psql
\set ECHO all
SET flake.engine = force;
SET max_parallel_workers_per_gather = 0;
SET timezone = 'Asia/Kathmandu';
SET flake.partition_rows = 4096;
CALL create_twins('id int, rising date, mixed date, odd date, at timestamp, wide bigint,
	n int, price numeric, ratio float8, few text');
CALL each($$INSERT INTO @ SELECT i, date '1998-01-01' + i / 4,
	date '2020-01-01' + nullif(abs(hashint4(i) % 900), 7),
	CASE i WHEN 5000 THEN 'infinity' WHEN 5001 THEN '-infinity' WHEN 9000 THEN '9999-12-31'
		ELSE date '2020-01-01' + i % 50 END,
	CASE WHEN i % 97 > 0 THEN timestamp '1999-12-20' + hashint4(i) % 700 * interval '50 min' END,
	CASE WHEN i = 7000 THEN 1 WHEN i = 11000 THEN -9223372036854775808
		WHEN i = 11001 THEN 9223372036854775807 ELSE (i % 40 - i / 3000 * 50) * 6000000000 END,
	nullif(hashint4(i) % 500, 3), CASE WHEN i = 10000 THEN 'NaN' ELSE round(i % 300 / 8.0, i % 3) END,
	(i % 9 - 4) * -1.0::float8, nullif(i % 5, 0) || ' of few'
FROM generate_series(1, 12500) i$$);

-- An expression over one column of dates is evaluated once for each date, while they lie near.
SELECT same(format('SELECT id, %s FROM @', replace(expression, '#', day)))
FROM unnest('{rising,mixed,odd}'::text[]) day, unnest(ARRAY[
	$$date_trunc('month', #), to_char(#, 'Dy DD Mon'), #::text$$,
	$$coalesce(to_char(#, 'YYYY'), 'never'), sqrt(extract(doy FROM #)), nullif(to_char(#, 'D'), '1')$$,
	$$CASE WHEN id % 2048 < 300 THEN #::text WHEN id % 2048 > 1700 THEN #::text ELSE 'other' END$$
]) expression;
SELECT same($$SELECT to_char(mixed, 'YYYY-MM'), few, count(*) FROM @
	WHERE to_char(rising, 'Dy') <> 'Sun' GROUP BY 1, 2$$);
SELECT same($$SELECT form, (SELECT count(DISTINCT to_char(mixed, form)) FROM @)
	FROM unnest('{YYYY,MM,DDD}'::text[]) form$$);
SELECT outcome($$SELECT 1 / (to_char(rising, 'YYYY')::int - 2003) FROM @$$),
	outcome($$SELECT 1 / (to_char(rising, 'YYYY')::int - 2003) FROM @ WHERE id + 0 < 7000$$),
	outcome($$SELECT 1 / (to_char(rising, 'YYYY')::int - 2003) FROM @ LIMIT 7000$$);

CREATE SEQUENCE calls;
CREATE FUNCTION counted(day date) RETURNS int STABLE LANGUAGE plpgsql AS $$
BEGIN
	PERFORM nextval('calls');
	RETURN day - date '2020-01-01';
END $$;
SELECT count(DISTINCT counted(mixed)) FROM f;
SELECT currval('calls');
ALTER FUNCTION counted VOLATILE;
SELECT count(DISTINCT counted(mixed)) FROM f;
SELECT currval('calls');

-- Keys that lie whole strides apart, until one does not.
SELECT same(format('SELECT %s, count(*), sum(id) FROM @ GROUP BY %1$s', keys)) FROM unnest(ARRAY[
	'at', $$date_trunc('hour', at)$$, $$date_trunc('day', at::timestamptz), few$$,
	$$date_trunc('month', rising), date_trunc('year', mixed)$$, 'wide', 'wide, few', 'wide / 2 * 1.5',
	'id / 2048 * 1000000007::bigint', '(id % 3) * (1000000::bigint << id / 2048)',
	'(id % 3) * (1000000000::bigint >> id / 2048)'
]) keys;

-- Two comparisons of one column are one test of a range.
SELECT same('SELECT id FROM @ WHERE ' || condition) FROM unnest(ARRAY[
	'n BETWEEN -20 AND 30', 'n > 30 AND n < 31', 'n >= 30 AND n <= 30', '-20 < n AND 30 >= n',
	'n > 0 AND n > 400', 'n <> 5 AND n < 9', 'n = 5 AND n < 9', 'n > 0 AND n < (SELECT NULL::int)',
	'n > -5 AND n < 5000000000', 'wide >= -9223372036854775808 AND wide < -9000000000000',
	'wide > 9223372036854775806 AND wide <= 9223372036854775807',
	'price > 1.125 AND price <= 20', 'price >= 30 AND price <= ''NaN''',
	$$mixed > timestamp '2020-03-01 12:00' AND mixed <= date '2020-05-01'$$,
	$$odd >= date '2020-02-10' AND odd <= timestamp 'infinity'$$,
	$$at > date '2000-01-01' AND at < timestamp '2000-01-03'$$,
	'n % 2 = 0 AND id > 100 AND id < 12000 AND n > 0 AND n < 200'
]) condition;
SELECT below, outcome(format(
	'SELECT FROM (SELECT n FROM @ OFFSET 0) q
	WHERE n > 2 AND n < %s AND n < (SELECT 1 / min(id - id) FROM h)', below))
FROM unnest('{4,5}'::int[]) below;

-- Lists of words in a narrow range and in a wide one.
SELECT same(format('SELECT id, %s FROM @', test)) FROM unnest(ARRAY[
	'n IN (-499, -64, 0, 63, 64, 499)', 'n NOT IN (1, 2, 4, 5, 6, 128)', 'n IN (1, 2, 4, 5, 6, NULL)',
	'n IN (1, 2, 4, 5, 6, 7, 8, 9, 2000000000)', 'ratio IN (0, 1, 2, -3, 7)',
	'wide IN (9223372036854775807, 9223372036854775806, 9223372036854775805, 9223372036854775804,
		9223372036854775803)',
	'wide IN (-9223372036854775808, -1, 0, 1, 9223372036854775807)',
	$$mixed IN ('2020-01-01', '2020-01-09', '2020-02-29', '2021-01-01', '2022-06-18')$$
]) test;
SELECT same('SELECT step, (SELECT count(*) FROM @ WHERE n = ANY (ARRAY[0, step, 2 * step, 4 * step,
	5 * step])) FROM unnest(''{1,1000000,7}''::int[]) step');

-- Filters that leave most rows of a block, also where some are deleted.
CREATE VIEW densities AS SELECT same(format('SELECT * FROM @ WHERE hashint4(id) & 63 >= %s', dropped))
FROM unnest('{1,8,24,30,55}'::int[]) dropped;
TABLE densities;
CALL each('DELETE FROM @ WHERE id % 11 = 0');
TABLE densities;

DROP SCHEMA twins CASCADE;
