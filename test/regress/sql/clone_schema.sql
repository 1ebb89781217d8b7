-- flake.clone_schema: what is cloned is re-pointed, and what is not is reported.
SET client_min_messages = warning;
CREATE SCHEMA outside;
SET search_path = outside;
\getenv tests PG_ABS_SRCDIR
\i :tests/clones.psql
RESET client_min_messages;
CREATE TABLE outside.countries (code text PRIMARY KEY);
INSERT INTO countries VALUES ('DE');

-- A table has its schema's name, and a column that of another table.
CREATE SCHEMA sales;
COMMENT ON SCHEMA sales IS 'what was sold';
CREATE TYPE sales.state AS ENUM ('open', 'paid');
CREATE FUNCTION sales.is_fine(int) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN $1 > 0;
CREATE DOMAIN sales.amount AS int CHECK (sales.is_fine(VALUE));
CREATE TYPE sales.line AS (state sales.state, amounts sales.amount[]);
CREATE TYPE sales.span AS RANGE (subtype = int);
CREATE SEQUENCE sales.numbers START 100;
CREATE TABLE sales.customer (id serial PRIMARY KEY, country text REFERENCES countries) USING heap;
CREATE TABLE sales.sales (id bigint DEFAULT nextval('sales.numbers') PRIMARY KEY,
	customer int REFERENCES sales.customer, amount sales.amount, origin text DEFAULT 'sales.customer') USING flake;
CREATE TABLE sales.states (state sales.state, line sales.line, span sales.span) USING flake;
CREATE TABLE sales.audit (id bigint) USING flake;
CREATE TABLE sales.old_audit () INHERITS (sales.audit) USING flake;
INSERT INTO sales.customer (country) VALUES ('DE');
INSERT INTO sales.sales (customer, amount) SELECT 1, i FROM generate_series(1, 500) i;
CREATE DOMAIN sales.label AS text;
ALTER TABLE sales.sales ADD label sales.label DEFAULT 'none';
INSERT INTO sales.states SELECT 'paid', '(open,{1})', '[1,2)' FROM generate_series(1, 500);
CREATE FUNCTION sales.note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO Sales."audit"(id) VALUES (NEW.id); RETURN NEW; END -- that's all
$$;
CREATE TRIGGER note AFTER INSERT ON sales.sales FOR EACH ROW EXECUTE FUNCTION sales.note();
CREATE VIEW sales.late AS SELECT 1::bigint AS id;
CREATE VIEW sales.named WITH (security_barrier) AS
SELECT sales.id, sales.customer, customer.country FROM sales.sales JOIN sales.customer ON customer.id = sales.customer
GROUP BY sales.id, customer.id;
CREATE OR REPLACE VIEW sales.late AS SELECT id FROM sales.named;
CREATE MATERIALIZED VIEW sales.total AS SELECT count(*) FROM sales.late;
CREATE INDEX ON sales.total (count);
CREATE FUNCTION sales.counted() RETURNS bigint LANGUAGE sql BEGIN ATOMIC SELECT count(sales.customer) FROM sales.sales; END;
CREATE PROCEDURE sales.tidy() SET search_path = sales, outside LANGUAGE sql AS 'DELETE FROM audit';
CREATE FUNCTION sales.audited() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM sales . audit';
CREATE AGGREGATE sales.total(int) (sfunc = int4pl, stype = int);
CREATE STATISTICS sales.of_countries ON (lower(code)) FROM countries;
CREATE STATISTICS sales.of_sales ON customer, amount FROM sales.sales;
CREATE TABLE sales.days (day int GENERATED ALWAYS AS IDENTITY, sale bigint REFERENCES sales.sales) PARTITION BY RANGE (day);
CREATE TABLE outside.days PARTITION OF sales.days DEFAULT USING flake;
CREATE POLICY known ON sales.sales USING (customer IN (SELECT id FROM sales.customer));
CREATE VIEW sales.staged AS SELECT id, amount * 2 AS twice FROM sales.sales;
SELECT flake.create_stream('sales.changed', 'sales.sales'), flake.create_stream('sales.added', 'sales.staged', true);
CREATE VIEW sales.pending AS SELECT id, metadata$action FROM sales.changed;
UPDATE sales.sales SET amount = amount + 1 WHERE id = 100;
SELECT flake.create_task('sales.first', 'CALL sales.tidy()', '1 hour', condition => $$'sales.audit'::regclass IS NOT NULL$$);
SELECT flake.create_task('sales.second', 'SELECT sales.counted()', after => '{sales.first}');

SELECT flake.create_stream('sales.new_states', 'sales.states');
BEGIN;
SELECT * FROM flake.clone_schema('sales', '"Test''s"') ORDER BY object COLLATE "C";
UPDATE "Test's".sales SET amount = amount + 1 WHERE id = 101;
COMMIT;
UPDATE sales.sales SET amount = amount + 1 WHERE id = 101;
SELECT same_rows('"Test''s".sales', 'sales.sales'), shared_partitions('"Test''s".sales'),
	same_rows('"Test''s".states', 'sales.states'), same_rows('"Test''s".customer', 'sales.customer');
SELECT * FROM definition('"Test''s".sales');
SELECT name, state, problem, after, command, condition FROM flake.tasks WHERE name LIKE '"Test%' ORDER BY name;
SELECT proconfig, obj_description(pronamespace, 'pg_namespace') FROM pg_proc WHERE oid = '"Test''s".tidy'::regproc;
SELECT count(DISTINCT substring(pg_get_functiondef(oid) FROM 'token => ''(\d+)')) AS tokens
FROM pg_proc WHERE proname IN ('first', 'second') AND prokind = 'p';

INSERT INTO "Test's".sales (customer, amount) VALUES (1, 1) RETURNING *;
INSERT INTO "Test's".sales (customer, amount) VALUES (1, 0);
SELECT (SELECT count(*) FROM "Test's".late) AS late, (TABLE "Test's".total) AS total, "Test's".counted(),
	"Test's".audited();
SELECT * FROM "Test's".pending ORDER BY 1, 2;
SELECT id, twice FROM "Test's".added;
SELECT count(*) FROM "Test's".new_states;
SELECT * FROM sales.pending ORDER BY 1, 2;
SELECT (SELECT count(*) FROM sales.late) AS late, sales.counted(), (SELECT count(*) FROM sales.audit) AS audited,
	nextval('sales.numbers');

-- In the past. A view of a table that came later does not lead to the source.
INSERT INTO sales.audit VALUES (1);
SELECT flake.last_statement_id() AS point \gset
DELETE FROM sales.sales WHERE id > 109;
CREATE TABLE sales.newer (id int) USING flake;
CREATE VIEW sales.newest AS TABLE sales.newer;
INSERT INTO sales.customer (country) VALUES ('DE');
SELECT * FROM flake.clone_schema('sales', 'earlier', flake.after(:point))
WHERE result <> 'cloned' ORDER BY object COLLATE "C";
TABLE earlier.total;

-- Only the type that stayed behind goes with the source.
SET client_min_messages = warning;
SET flake.retention = 0;
DROP SCHEMA sales CASCADE;
RESET flake.retention;
RESET client_min_messages;
SELECT state, line, count(*) FROM "Test's".states GROUP BY 1, 2;
SELECT count(*), sum(amount) FROM "Test's".sales;

-- Names stay names.
CREATE SCHEMA "o'd""d \ %s";
CREATE TABLE "o'd""d \ %s"."t'.\" ("select" serial PRIMARY KEY, "a b" text DEFAULT '$x$ \') USING flake;
INSERT INTO "o'd""d \ %s"."t'.\" DEFAULT VALUES;
CREATE VIEW "o'd""d \ %s"."INDEX /*own*/" AS TABLE "o'd""d \ %s"."t'.\";
CREATE TABLE "o'd""d \ %s"."a$function$b" (id int);
CREATE FUNCTION "o'd""d \ %s".f() RETURNS int LANGUAGE sql AS 'TABLE "o''d""d \ %s".A$FUNCTION$B';
SELECT * FROM flake.clone_schema('"o''d""d \ %s"', '"\''; --"');
SET client_min_messages = warning;
DROP SCHEMA "o'd""d \ %s" CASCADE;
RESET client_min_messages;
SELECT flake.undrop_schema('"o''d""d \ %s"', 'plain');
INSERT INTO "\'; --"."INDEX /*own*/" DEFAULT VALUES RETURNING *;
INSERT INTO plain."t'.\" DEFAULT VALUES RETURNING *;

-- Another role's code gets none of the cloner's rights.
CREATE ROLE regress_author;
CREATE SCHEMA authored AUTHORIZATION regress_author;
SET ROLE regress_author;
CREATE FUNCTION authored.who() RETURNS name SECURITY DEFINER LANGUAGE sql RETURN current_user;
CREATE VIEW authored.whose AS SELECT authored.who();
CREATE MATERIALIZED VIEW authored.stored AS SELECT current_user;
SELECT flake.create_task('authored.job', 'SELECT 1');
\set VERBOSITY terse
SELECT * FROM flake.clone_schema('authored', 'x');
SELECT * FROM flake.clone_schema('earlier', 'x');
RESET ROLE;
SELECT * FROM flake.clone_schema('authored', 'inspected') ORDER BY object COLLATE "C";

SELECT * FROM flake.clone_schema('earlier', 'inspected');
SELECT * FROM flake.clone_schema('earlier', 'a.b');
SELECT * FROM flake.clone_schema('flake', 'x');
SELECT * FROM flake.clone_schema('earlier', 'x', '-2 days');
SELECT * FROM flake.clone_database('');
SELECT * FROM flake.clone_database(repeat('x', 60));

SET client_min_messages = warning;
SET flake.retention = 0;
DROP SCHEMA "Test's", "\'; --", plain, earlier, authored, inspected, outside CASCADE;
DROP ROLE regress_author;
