-- What a join's parent may rely on: order, errors that do not come early, and cheap rescans.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/joins.psql
\set ECHO all
SET flake.partition_rows = 500;
CALL each('INSERT INTO @ (id, dense, t) SELECT i, i * 7 % 1500, i FROM generate_series(1, 3000) i');
CALL each('INSERT INTO @2 (id, dense, t) SELECT i, nullif(i % 2500, 7), md5(i::text)
	FROM generate_series(1, 5000) i');
ANALYZE h, h2;

-- A merge join promises the order of its outer side, also when its replacement spills.
SET enable_hashjoin = off;
SET enable_nestloop = off;
CREATE VIEW ordered AS SELECT query FROM unnest(ARRAY[
	'SELECT a.id, length(b.t) FROM @ a JOIN @2 b ON a.id = b.dense ORDER BY a.id',
	'SELECT a.id, length(b.t) FROM @ a LEFT JOIN @2 b ON a.id = b.dense AND b.id % 3 > a.id % 2 ORDER BY a.id',
	'SELECT a.id FROM @ a WHERE NOT EXISTS (SELECT FROM @2 b WHERE b.dense = a.id AND b.t > a.t) ORDER BY a.id'
	]) query;
SELECT same_trace(query), NOT node(query) @? '$.Operators[*]."Sort Key"' AS is_not_sorted_again
FROM ordered;
SET flake.query_memory = '64kB';
SELECT same_trace(query), (joins(query, 'Spilled Partitions') ->> 0)::int > 0 AS spilled FROM ordered;
CALL use_workers(2);
SELECT same_trace(query) FROM ordered;
CALL use_workers(0);
RESET flake.query_memory;

-- An equality that cannot hash stays with PostgreSQL.
SET flake.engine = require;
SELECT count(*) FROM f a JOIN f2 b ON a.id::money = b.id::money;
SET flake.engine = force;
SELECT same('SELECT a.id FROM @ a JOIN @2 b ON a.id::money = b.id::money');
RESET enable_hashjoin;
RESET enable_nestloop;

-- A condition fails only when its row is fetched, and a semi join stops at the first match.
CALL each('DELETE FROM @2 WHERE id > 100');
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT same_trace(query) FROM unnest(ARRAY[
	'SELECT a.id FROM @ a JOIN @2 b ON a.id = b.id AND 100 / (a.id + b.id - 100) <> 3',
	'SELECT a.id, b.id FROM @ a LEFT JOIN @2 b ON a.id = b.dense AND 100 / (a.id + b.id - 16) > 0',
	'SELECT a.id FROM @ a WHERE NOT EXISTS (SELECT FROM @2 b WHERE a.id = b.id AND 100 / (a.id + b.id - 100) > 0)',
	'SELECT a.id FROM @ a WHERE EXISTS (SELECT FROM @2 b WHERE a.id / (3 - b.id) >= 1)'
	]) query;
RESET enable_hashjoin;
RESET enable_mergejoin;

-- An empty build side leaves the other unread.
SELECT jsonb_path_query_array(node('SELECT a.id FROM @ a JOIN @2 b ON a.id = b.id AND length(b.t) = 0'),
	'strict $.** ? (exists (@."Columns"))."Rows"', silent => true);

-- A correlated subquery keeps the table of the side that does not depend on it.
\set query 'SELECT g, (SELECT array_agg(b.t ORDER BY b.t) FROM @ a JOIN @2 b ON a.dense = b.id WHERE a.id BETWEEN g AND g + 3) FROM generate_series(1, 20) g'
SELECT same(:'query'), joins(:'query', 'Table Reuses');
\set query 'SELECT g, (SELECT array_agg(b.t ORDER BY b.t) FROM @ a JOIN @2 b ON a.dense = b.id WHERE a.id < g * 9 AND b.id > g) FROM generate_series(1, 20) g'
SELECT same(:'query'), joins(:'query', 'Table Reuses');

-- An operator between two types that has no kernel, and the right to call it.
CREATE FUNCTION same_tens(int, int8) RETURNS bool IMMUTABLE STRICT LANGUAGE plpgsql
	AS 'BEGIN RETURN $1 / 10 = $2 / 10; END';
CREATE FUNCTION tens(int) RETURNS int IMMUTABLE STRICT LANGUAGE sql AS 'SELECT $1 / 10';
CREATE FUNCTION tens(int8) RETURNS int IMMUTABLE STRICT LANGUAGE sql AS 'SELECT ($1 / 10)::int';
CREATE FUNCTION same_tens(int8, int) RETURNS bool IMMUTABLE STRICT LANGUAGE plpgsql
	AS 'BEGIN RETURN $1 / 10 = $2 / 10; END';
CREATE OPERATOR =~ (LEFTARG = int, RIGHTARG = int8, FUNCTION = same_tens, HASHES, COMMUTATOR = =~);
CREATE OPERATOR =~ (LEFTARG = int8, RIGHTARG = int, FUNCTION = same_tens, HASHES, COMMUTATOR = =~);
CREATE OPERATOR FAMILY tens USING hash;
ALTER OPERATOR FAMILY tens USING hash
	ADD OPERATOR 1 =~ (int, int8), OPERATOR 1 =~ (int8, int), FUNCTION 1 tens(int), FUNCTION 1 tens(int8);
\set query 'SELECT a.id, b.id FROM @2 a LEFT JOIN @ b ON a.id =~ b.id::int8'
SELECT same(:'query'), joins(:'query', 'Join Type');
CREATE ROLE regress_joiner;
GRANT USAGE ON SCHEMA twins TO regress_joiner;
GRANT SELECT ON f, f2, h, h2 TO regress_joiner;
REVOKE EXECUTE ON FUNCTION same_tens(int, int8), same_tens(int8, int) FROM PUBLIC;
SET ROLE regress_joiner;
SELECT outcome(:'query');
RESET ROLE;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_joiner;
