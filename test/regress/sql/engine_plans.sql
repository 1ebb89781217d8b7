-- Estimates and orders of joins, on tables that were never analyzed.
CREATE SCHEMA plans;
SET search_path = plans;
SET client_min_messages = warning;
SET max_parallel_workers_per_gather = 0;
SET jit = off;

CREATE FUNCTION plan(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	result jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO result;
	RETURN result -> 0;
END $$;

-- The true number of rows, and whether the estimate is within a factor of two of it.
CREATE FUNCTION judge(query text, OUT actual bigint, OUT estimate text) LANGUAGE plpgsql AS $$
DECLARE
	planned float8 := plan(query) -> 'Plan' -> 'Plan Rows';
BEGIN
	EXECUTE format('SELECT count(*) FROM (%s) q', query) INTO actual;
	estimate := CASE WHEN planned > actual * 2 THEN 'high' WHEN planned < actual / 2 THEN 'low' ELSE 'good' END;
END $$;

CREATE FUNCTION nodes(query text) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(node #>> '{}', ', ') FROM jsonb_path_query(plan(query), 'strict $.**."Node Type"') node
$$;

-- The tables of a flake node, each join in parentheses with its build side last.
CREATE FUNCTION tree(pipeline jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	source jsonb := pipeline -> 'Operators' -> -1;
BEGIN
	RETURN coalesce(split_part(source ->> 'Table', ' ', 1),
		(SELECT '(' || string_agg(tree(input), ' ') || ')' FROM jsonb_array_elements(source -> 'Inputs') input));
END $$;

-- The number of rows, or an error if PostgreSQL's own plan gives others.
CREATE FUNCTION checked(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	collect text := format('SELECT array(SELECT q::text FROM (%s) q ORDER BY 1)', query);
	mode text := current_setting('flake.engine');
	planned text[];
	plain text[];
BEGIN
	EXECUTE collect INTO planned;
	PERFORM set_config('flake.engine', 'off', true);
	EXECUTE collect INTO plain;
	PERFORM set_config('flake.engine', mode, true);
	IF planned <> plain THEN
		RAISE 'the plans differ';
	END IF;
	RETURN cardinality(planned);
END $$;

-- Sales of three years, a calendar of sixty, and a supply row for each item and shop that go together.
SET default_table_access_method = flake;
CREATE TABLE days WITH (autovacuum_enabled = off) AS
	SELECT i AS day, 1970 + i / 360 AS year, i / 30 % 12 AS month FROM generate_series(0, 21599) i;
CREATE TABLE items WITH (autovacuum_enabled = off) AS
	SELECT i AS item, i % 100 AS brand, i % 10 AS category,
		   'a ' || (ARRAY['red', 'green', 'blue', 'grey'])[1 + i / 7 % 4] || ' thing' AS name
	FROM generate_series(0, 1999) i;
CREATE TABLE shops WITH (autovacuum_enabled = off) AS
	SELECT i AS shop, i / 20 AS region FROM generate_series(0, 39) i;
CREATE TABLE supply WITH (autovacuum_enabled = off) AS
	SELECT item, (item + n * 10) % 40 AS shop FROM items, generate_series(0, 3) n;
CREATE TABLE sales WITH (autovacuum_enabled = off) AS
	SELECT i AS id, 18000 + i * 7 % 1080 AS day, i * 13 % 2000 AS item, (i * 13 + i / 2000 % 4 * 10) % 40 AS shop,
		   1 + i % 9 AS quantity, i % 97 AS ordered, i % 97 + (i % 10 = 0)::int AS shipped
	FROM generate_series(0, 29999) i;
CREATE TABLE visits (day int, item int) PARTITION BY RANGE (day);
CREATE TABLE visits_1 PARTITION OF visits FOR VALUES FROM (0) TO (18500) WITH (autovacuum_enabled = off);
CREATE TABLE visits_2 PARTITION OF visits DEFAULT WITH (autovacuum_enabled = off);
INSERT INTO visits SELECT day, item % 500 FROM sales WHERE id < 20000;
RESET default_table_access_method;

SELECT query, j.* FROM unnest(ARRAY[
	'sales JOIN supply USING (item, shop)',
	'sales LEFT JOIN supply USING (item, shop)',
	'sales JOIN days USING (day) WHERE year = 2021',
	'sales JOIN days USING (day) WHERE month = 3',
	'sales JOIN days USING (day) WHERE year = (SELECT 2021)',
	'sales JOIN items USING (item) WHERE name LIKE ''%green%''',
	'sales JOIN items USING (item) WHERE brand = 17 AND category = 7',
	'sales JOIN shops USING (shop) WHERE region = 1',
	'sales JOIN shops USING (shop) WHERE shipped > ordered',
	'items i WHERE EXISTS (SELECT FROM visits WHERE item = i.item)',
	'items i WHERE NOT EXISTS (SELECT FROM visits WHERE item = i.item)',
	'visits JOIN days USING (day) WHERE year = 2021',
	'(SELECT day FROM sales UNION ALL SELECT day FROM visits) u JOIN days USING (day) WHERE year = 2021',
	'(SELECT item, sum(quantity) FROM sales GROUP BY item) g JOIN items USING (item) WHERE brand = 3',
	'(SELECT brand, category, count(*) FROM sales JOIN items USING (item) GROUP BY 1, 2) g',
	'(SELECT year, count(*) FROM sales JOIN days USING (day) WHERE year > 2019 AND year < 2023 GROUP BY 1) g',
	'(SELECT row_number() OVER (PARTITION BY item ORDER BY id) FROM sales) w WHERE row_number = 1',
	'visits GROUP BY item']) query, judge('SELECT 1 FROM ' || query) j;
SELECT * FROM judge('WITH c AS MATERIALIZED (SELECT * FROM sales) SELECT 1 FROM c WHERE quantity = 1');

-- Few groups are many times as large as the others.
SELECT plan('SELECT 1 FROM sales GROUP BY item HAVING count(*) > 50') #> '{Plan, Plan Rows}' < '100' AS by_count,
	   plan('SELECT 1 FROM sales GROUP BY item HAVING sum(quantity) > 250') #> '{Plan, Plan Rows}' < '100' AS by_sum;

-- Selective joins come first, however the query is written.
SELECT query, tree(plan('SELECT 1 FROM ' || query) -> 'Plan') FROM unnest(ARRAY[
	'items JOIN sales USING (item) JOIN days USING (day) WHERE year = 2021 AND month = 1',
	'days JOIN sales USING (day) JOIN items USING (item) WHERE brand = 1',
	'sales LEFT JOIN days USING (day) JOIN items USING (item) WHERE brand = 1',
	'sales s JOIN days USING (day) WHERE item IN (SELECT item FROM items WHERE brand = 1)']) query;

-- That holds beyond the collapse limits, unless they were set.
CREATE FUNCTION wide(joins int, kind text = '') RETURNS text LANGUAGE sql AS $$
	SELECT 'SELECT s.id FROM sales s ' ||
		string_agg(format('%s JOIN shops t%s ON t%2$s.shop = (s.shop + %2$s) %% 40', kind, n), ' ') ||
		' JOIN items i ON i.item = s.item WHERE i.item < 5'
	FROM generate_series(1, joins) n
$$;
SELECT joins, kind, tree(plan(wide(joins, kind)) -> 'Plan') ~ '\(sales items\)' AS items_first, j.*
FROM unnest('{10, 20}'::int[]) joins, unnest('{"", LEFT}'::text[]) kind, judge(wide(joins, kind)) j;
SELECT * FROM judge(wide(70));
SET join_collapse_limit = 1;
SELECT tree(plan(wide(2)) -> 'Plan');
RESET join_collapse_limit;
SELECT 1 FROM sales JOIN items USING (item), (SELECT 1 / 0 AS n OFFSET 0) z WHERE n = item;
SELECT current_setting('join_collapse_limit') AS joins, current_setting('from_collapse_limit') AS subqueries;

-- An index serves a few outer rows, also of a heap table, and never many.
CREATE UNIQUE INDEX ON sales (id);
CREATE TABLE notes (id int PRIMARY KEY, note text) USING heap;
INSERT INTO notes SELECT id, 'n' FROM sales;
ANALYZE notes;
SELECT query, nodes('SELECT * FROM ' || query) FROM unnest(ARRAY[
	'sales a JOIN sales b ON b.id = a.item JOIN notes n ON n.id = b.day WHERE a.id = 5',
	'sales s JOIN notes n ON n.id = s.day WHERE item = 5 AND quantity = 1',
	'sales JOIN notes USING (id)',
	'sales a JOIN sales b ON b.id = a.item WHERE a.ordered = a.shipped AND a.quantity = a.ordered % 9 + 1',
	'sales a JOIN sales b ON b.id = a.item ORDER BY a.id LIMIT 3',
	'notes a JOIN notes b USING (id) WHERE id = 3']) query;
SET flake.engine = require;
SELECT nodes('SELECT * FROM items JOIN notes ON id = item JOIN sales USING (id) WHERE brand = 5');
RESET flake.engine;

-- Compiling does nothing for the engine.
SET jit = on;
SET jit_above_cost = 10;
SELECT plan('SELECT count(*) FROM sales JOIN items USING (item)') ? 'JIT' AS compiles;
SET jit = off;

-- The sample raises no error and calls no function of the user's, and row security hides it.
CREATE FUNCTION noisy(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE LEAKPROOF AS $$ BEGIN RAISE 'called'; END $$;
SELECT nodes('SELECT 1 FROM sales JOIN items USING (item) WHERE 10 / brand > 1 AND noisy(category)');
CREATE ROLE regress_plans_reader;
GRANT USAGE ON SCHEMA plans TO regress_plans_reader;
GRANT SELECT ON sales, items TO regress_plans_reader;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON items USING (item < 1000);
CREATE VIEW told_apart AS
	SELECT plan('SELECT 1 FROM sales JOIN items USING (item) WHERE name LIKE ''%green%''') #> '{Plan, Plan Rows}' <>
		   plan('SELECT 1 FROM sales JOIN items USING (item) WHERE name LIKE ''%black%''') #> '{Plan, Plan Rows}' AS told;
GRANT SELECT ON told_apart TO regress_plans_reader;
TABLE told_apart;
SET ROLE regress_plans_reader;
TABLE told_apart;
RESET ROLE;

-- A shared CTE computes only what some reader wants.
CREATE FUNCTION shared(how text, body text, readers text) RETURNS text LANGUAGE sql AS $$
	SELECT format('WITH c AS %s (SELECT year, shop, %s FROM sales JOIN days USING (day) GROUP BY 1, 2 ORDER BY min(id)) SELECT * FROM %s', how, body, readers)
$$;
SELECT how, body, readers, checked(shared(how, body, readers)),
	   plan(shared(how, body, readers))::text ~ 'days.year = 202' AS is_filtered
FROM (VALUES
	('', 'count(*)', 'c a JOIN c b USING (shop) WHERE a.year = 2020 AND b.year = 2020 + 1'),
	('', 'count(*)', 'c a LEFT JOIN c b ON a.shop = b.shop AND b.year = 2021 WHERE a.year = 2020'),
	('', 'count(*)', 'c WHERE year = 2020 AND count > (SELECT min(count) FROM c WHERE year = 2021)'),
	('', 'count(*)', 'c a JOIN c b USING (shop) WHERE a.year = 2020'),
	('', 'count(*)', 'c a LEFT JOIN c b ON a.shop = b.shop AND a.year = 2020 AND b.year = 2021'),
	('', 'count(*)', 'c a LEFT JOIN c b USING (shop) WHERE a.year = 2020 AND (b.year = 2021 OR b.year IS NULL)'),
	('', 'count(*)', 'c a FULL JOIN c b ON a.shop = b.shop AND a.year = 2020 AND b.year = 2021'),
	('', 'random() < 2', 'c a JOIN c b USING (shop) WHERE a.year = 2020 AND b.year = 2021'),
	('MATERIALIZED', 'count(*)', 'c a JOIN c b USING (shop) WHERE a.year = 2020 AND b.year = 2021')) v (how, body, readers);

-- MERGE reads the rows that fail its condition too.
CREATE TABLE years (year int) USING flake;
WITH c AS (SELECT DISTINCT year FROM days)
MERGE INTO years USING c ON c.year = 2020 AND years.year = c.year
WHEN NOT MATCHED AND c.year <> (SELECT year FROM c WHERE year = 2021) THEN INSERT VALUES (c.year);
SELECT count(*) FROM years;

DROP SCHEMA plans CASCADE;
DROP ROLE regress_plans_reader;
