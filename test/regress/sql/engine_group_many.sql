-- More groups than one table should hold: the ways in which their rows go round it.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int, scattered int8, r float8, s text');
SET flake.partition_rows = 9000;
INSERT INTO h SELECT g, CASE WHEN g % 3 = 0 THEN g % 10 ELSE hashint4(g) END, 1.0 / g,
	CASE WHEN g % 50000 = 0 THEN repeat('long', 20000) ELSE 's' || g % 7 END
FROM generate_series(1, 120000) g;
INSERT INTO f TABLE h;
CREATE TABLE cases (shape text, groups text, answer numeric) USING heap;
INSERT INTO cases VALUES
	('ascending', 'SELECT id / 3 AS key, sum(id) AS value FROM @ GROUP BY 1'),
	('runs', 'SELECT -id / 3 AS key, ascii(right(max(s), 1)) AS value FROM @ GROUP BY 1'),
	('skewed', 'SELECT scattered AS key, count(*) AS value FROM @ GROUP BY scattered, s'),
	('unique', 'SELECT -id AS key, min(scattered) AS value FROM @ GROUP BY 1'),
	('collected', 'SELECT id % 5000 AS key, length(string_agg(s, '''')) AS value FROM @ GROUP BY 1');
UPDATE cases SET groups = format('SELECT sum(key %% 1009 * (value %% 997) + 1) AS checksum FROM (%s) q', groups);
CREATE FUNCTION run(query text, OUT answer numeric) LANGUAGE plpgsql AS $$ BEGIN EXECUTE query INTO answer; END $$;
UPDATE cases SET answer = run(replace(groups, '@', 'h'));

CREATE FUNCTION total(plan jsonb, counter text) RETURNS numeric LANGUAGE sql AS $$
	SELECT sum(value::numeric) FROM jsonb_path_query(plan, format('strict $.**."%s"', counter)::jsonpath) value
$$;
CREATE VIEW results AS
	SELECT shape, (plan -> 'Actual Rows')::numeric = 1 AS is_right,
		total(plan, 'Rows Partitioned') > 1000 AS partitioned, total(plan, 'Rows Exchanged') > 1000 AS exchanged,
		total(plan, 'Bytes Spilled') > 0 AS spilled
	FROM cases, node(format('SELECT FROM (%s) q WHERE checksum = %s', groups, answer)) plan;
TABLE results;

-- Those tables grew, as they had few rows. For more, one that does not pay takes no further groups.
SELECT (plan ->> 'Actual Rows')::numeric::int AS groups, total(plan, 'Rows Partitioned') > 1000 AS partitioned
FROM node('SELECT DISTINCT -(id * 5 + g) / 2 FROM @, generate_series(1, 5) g') plan;

SET flake.query_memory = '512kB';
TABLE results;

-- In one process, a sum of floats keeps its digits even when it spills.
SELECT same('SELECT id % 20000, sum(r) FROM @ WHERE id < 60000 GROUP BY 1');

SET parallel_setup_cost = 0;
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SELECT shape, is_right, exchanged, spilled FROM results;
RESET flake.query_memory;
SELECT shape, is_right, exchanged, spilled FROM results;

-- Rows that come late, as updated ones do, take along only their own groups.
CALL create_twins('key int, part int, value int');
ALTER TABLE f SET (autovacuum_enabled = off); -- it would merge the partitions
CALL each('INSERT INTO @ SELECT g * 4 / 5, 0, g FROM generate_series(1, 120000) g');
CREATE FUNCTION change(command text, OUT groups int, OUT mostly_stay bool) LANGUAGE plpgsql AS $$
DECLARE
	query text := 'SELECT key, part, sum(value), count(*) FROM @ GROUP BY key, part';
BEGIN
	CALL each(command);
	SET max_parallel_workers_per_gather = 2;
	PERFORM same(format('SELECT count(*), sum(hashtext(q::text)) FROM (%s) q', query));
	-- A single worker has the rows in the table's order.
	SET max_parallel_workers_per_gather = 1;
	PERFORM same(format('SELECT count(*), sum(key %% 99 * sum * count) FROM (%s) q', query));
	SELECT (plan ->> 'Actual Rows')::numeric, total(plan, 'Rows Partitioned') < 30000
	FROM node(query) plan INTO groups, mostly_stay;
END $$;
SELECT name, groups, mostly_stay FROM (VALUES
	('updates', 'UPDATE @ SET value = -value WHERE value % 1001 = 0'),
	('other keys', 'INSERT INTO @ SELECT nullif(g * 7, 70), g % 3, g FROM generate_series(-5, 3000) g'),
	('the ascent goes on', 'INSERT INTO @ SELECT g, 0, g FROM generate_series(96000, 99000) g'),
	('its first keys tie', 'INSERT INTO @ SELECT g / 3, g % 2, g FROM generate_series(300000, 303000) g')
) changes (name, command), change(command);
SELECT * FROM change('DELETE FROM @ WHERE key >= 100000;
	INSERT INTO @ SELECT hashint4(g) % 99000, 0, g FROM generate_series(1, 200000) g');

DROP SCHEMA twins CASCADE;
