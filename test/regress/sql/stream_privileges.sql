-- A stream shows a role no more than SELECT on its source would.
CREATE SCHEMA stream_privileges;
SET search_path = stream_privileges;
CREATE ROLE regress_stream_owner;
CREATE ROLE regress_stream_reader;
GRANT ALL ON SCHEMA stream_privileges TO PUBLIC;
SET ROLE regress_stream_owner;
CREATE TABLE t (k int, secret text) USING flake;
INSERT INTO t VALUES (1, 'old'), (2, 'old');
CREATE VIEW odd WITH (security_barrier) AS SELECT * FROM t WHERE k % 2 = 1;
CREATE VIEW invoked WITH (security_invoker) AS SELECT * FROM t;
SELECT flake.create_stream('s', 't'), flake.create_stream('a', 't', true), flake.create_stream('s_odd', 'odd'),
	flake.create_stream('a_odd', 'odd', true), flake.create_stream('a_invoked', 'invoked', true);
SELECT clock_timestamp() AS start \gset
GRANT SELECT ON odd, invoked, s, a, s_odd, a_odd, a_invoked TO regress_stream_reader;

-- Even an empty stream needs SELECT on the source.
SET ROLE regress_stream_reader;
SELECT count(*) FROM s;
SELECT count(*) FROM a;
SELECT count(*) FROM a_invoked;
SELECT flake.stream_has_data('s');
SELECT count(*) FROM flake.changes(NULL::t, '-10 years');

-- A view's owner lends its rights, and its barrier holds.
SET ROLE regress_stream_owner;
UPDATE t SET secret = 'new';
INSERT INTO t VALUES (3, 'added'), (4, 'added');
SET ROLE regress_stream_reader;
CREATE FUNCTION shown(k int) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$
BEGIN
	RAISE NOTICE 'sees %', k;
	RETURN true;
END
$$;
SELECT k, secret, metadata$action FROM s_odd WHERE shown(k) ORDER BY 1, 3;
SELECT k, secret FROM a_odd WHERE shown(k);

-- Column grants.
SET ROLE regress_stream_owner;
GRANT SELECT (k) ON t TO regress_stream_reader;
SET ROLE regress_stream_reader;
SELECT k, metadata$action, metadata$isupdate FROM s ORDER BY 1, 2;
SELECT k FROM a ORDER BY 1;
SELECT k FROM s WHERE secret = 'new';
SELECT k FROM a WHERE secret = 'new';
SELECT s FROM s;
SELECT a FROM a;
SELECT count(*) FROM flake.changes(NULL::t, :'start');

-- Row security applies to each version.
SET ROLE regress_stream_owner;
GRANT SELECT ON t TO regress_stream_reader;
CREATE TABLE allowed AS VALUES (1), (3);
GRANT SELECT ON allowed TO regress_stream_reader;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY listed ON t USING (EXISTS (SELECT FROM allowed WHERE column1 = k));
CREATE POLICY fresh ON t AS RESTRICTIVE USING (t::text NOT LIKE '%old%');
PREPARE appended AS SELECT array_agg(k ORDER BY k) FROM a;
EXECUTE appended;
SET ROLE regress_stream_reader;
EXECUTE appended;
SELECT k, metadata$action, metadata$isupdate FROM s WHERE shown(k) ORDER BY 1, 2;
SELECT k FROM a WHERE shown(k);
SELECT k FROM a_invoked;
SELECT data FROM flake.changes(NULL::t, :'start') ORDER BY 1;
SET row_security = off;
SELECT count(*) FROM s;
SELECT count(*) FROM a;
RESET row_security;

-- Moving the offset needs UPDATE on the stream.
CREATE TABLE eaten AS SELECT k FROM s;
SELECT flake.reset_stream('s');
SET ROLE regress_stream_owner;
GRANT UPDATE ON s TO regress_stream_reader;
REVOKE ALL ON a FROM regress_stream_reader;
SET ROLE regress_stream_reader;
CREATE TABLE eaten AS SELECT k FROM s;
SELECT count(*) FROM s;
SELECT flake.reset_stream('s');
SELECT count(*) FROM a;
SELECT flake.stream_has_data('a');
SELECT stream FROM flake.streams ORDER BY stream::text COLLATE "C";

-- Creating one needs ownership or TRIGGER, also through a view or a copied definition.
SELECT flake.create_stream('mine', 't');
CREATE VIEW own AS TABLE t;
SELECT flake.create_stream('mine', 'own');
SELECT 'CREATE VIEW copy AS ' || pg_get_viewdef('s') AS command \gset
:command
SELECT flake.reset_stream('copy');
SET ROLE regress_stream_owner;
GRANT TRIGGER ON t TO regress_stream_reader;
SET ROLE regress_stream_reader;
SELECT flake.create_stream('mine', 'own'), flake.reset_stream('copy');

-- The inner functions are out of reach.
DO $$
DECLARE
	call text;
BEGIN
	FOREACH call IN ARRAY ARRAY['read_stream(''a'', ''{0}'', false, NULL)', 'feed_rows(0, NULL)'] LOOP
		BEGIN
			EXECUTE format('SELECT * FROM flake.%s AS x(k int)', call);
			RAISE '% ran', call;
		EXCEPTION WHEN undefined_function OR feature_not_supported THEN -- by the minor release
		END;
	END LOOP;
END $$;

-- Also where PostgreSQL takes NULL for type internal, as its older minor releases do.
RESET ROLE;
CREATE FUNCTION feed(bigint, int) RETURNS SETOF record LANGUAGE c AS 'flake', 'flake_feed_rows';
CREATE FUNCTION read(regclass, smallint[], boolean, int) RETURNS SETOF record LANGUAGE c AS 'flake', 'flake_read_stream';
SELECT * FROM feed(1, NULL) AS x(k int);
SELECT * FROM read('a', NULL, NULL, NULL) AS x(k int);

SET client_min_messages = warning;
DROP SCHEMA stream_privileges CASCADE;
DROP ROLE regress_stream_owner, regress_stream_reader;
