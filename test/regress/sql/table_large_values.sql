-- A value of 200 MB through an insert, an index lookup, an update, compaction and a rewrite.
CREATE TABLE large (id int PRIMARY KEY, version int, v text) USING flake
	WITH (autovacuum_enabled = off);
CREATE FUNCTION large_value() RETURNS text LANGUAGE sql
RETURN repeat(repeat('0123456789', 100), 200000) || 'end';
INSERT INTO large VALUES (1, 1, 'small'), (2, 1, large_value()), (3, 1, NULL);

SET enable_seqscan = off;
SELECT version, octet_length(v), v = large_value() AS intact FROM large WHERE id = 2;
RESET enable_seqscan;

UPDATE large SET version = 2 WHERE id = 2;
SELECT flake.compact('large') > 0 AS compacted;
VACUUM FULL large;
SELECT id, version, octet_length(v), v = large_value() AS intact FROM large ORDER BY id;
SELECT * FROM flake.check_table('large');

DROP TABLE large;
DROP FUNCTION large_value;
