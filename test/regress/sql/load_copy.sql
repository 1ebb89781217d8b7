-- Parallel COPY FROM against heap: options, constraints, errors, and what stays serial.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/copying.psql
\set ECHO all
\pset format unaligned
\pset tuples_only on
SET flake.partition_rows = 100;

-- Records "1,text" to "count,text", but for those that "odd" replaces.
CREATE FUNCTION records(count int, odd jsonb = '{}') RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(coalesce(odd ->> i::text, i || ',text') || E'\n', '' ORDER BY i)
	FROM generate_series(1, count) i
$$;

-- Every parallel COPY leaves a new trace.
CREATE FUNCTION last_trace() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN flake.skew_trace();
EXCEPTION WHEN OTHERS THEN
	RETURN '';
END $$;
CREATE FUNCTION how(contents text, options text = '(FORMAT csv)', columns text = '(a, b)')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	before text := last_trace();
	result text := copy_text(contents, options, columns);
BEGIN
	RETURN result || CASE WHEN last_trace() <> before AND last_trace() LIKE '%COPY to f%'
						  THEN ', parallel' ELSE ', serial' END;
END $$;

-- Partitions are full, and in the order of the input.
CALL create_twins('a int, b text');
SELECT write_input(records(1050)::bytea), input_path() AS path \gset
\set QUIET off
COPY f FROM :'path' (FORMAT csv);
\set QUIET on
SELECT rows, count(*) FROM flake.partitions WHERE relation = 'f'::regclass GROUP BY 1 ORDER BY 1;
SELECT array_agg(a ORDER BY ctid) = array_agg(a ORDER BY a) FROM f;
TRUNCATE f;

-- Options
SELECT how(E'a,b\n' || records(250), '(FORMAT csv, HEADER MATCH)');
SELECT copy_text(E'a,c\n' || records(250), '(FORMAT csv, HEADER MATCH)');
SELECT how(E'a,b\n', '(FORMAT csv, HEADER)'), how('');
SELECT how(E'x;1\n''y;~''z'';2\n-;3\n''-'';4', $$(FORMAT csv, DELIMITER ';', QUOTE '''', ESCAPE '~',
	NULL '-', FORCE_NULL (b))$$, '(b, a)');
SELECT how(E'1\t\\N\r\n2\ta\\tb\r\n', '');
SELECT how(E'1\tx\n2\ty\n\\.\nnot read\n', '');
SELECT how(records(3), '(FORMAT csv) WHERE a > 1');
SELECT how(records(3), $$(FORMAT csv, ENCODING 'SJIS')$$);
SET client_encoding = latin1;
SELECT how(E'1,\u00e9\n');
RESET client_encoding;

-- A record can be longer than a piece. After a still longer one, the rest is loaded serially.
SELECT how(records(3, jsonb_build_object(2, '2,' || repeat('x', 300000))));
SELECT write_input((records(201) || '202,' || repeat('x', 8400000) || E'\n' || records(3))::bytea);
SELECT outcome(format('COPY @ FROM %L (FORMAT csv)', :'path')), same('SELECT a, length(b) FROM @');

-- The first bad line is reported, whichever process finds it and whenever.
CALL create_twins('a int NOT NULL CHECK (a <> 0), b varchar(9)');
SELECT copy_text(records(900, '{"299": "x,", "301": "y,", "401": "z,"}'), '(FORMAT csv)');
SELECT copy_text(records(900, '{"5": "5,\"two\nlines\"", "700": "7,far too long", "701": "x,"}'),
	'(FORMAT csv)');
SELECT copy_text(records(900, '{"450": "0,zero", "451": "x,"}'), '(FORMAT csv)');
SELECT copy_text(records(900, '{"450": ",null"}'), '(FORMAT csv)');
SELECT copy_text(records(900, '{"450": "1,2,3"}'), '(FORMAT csv)');
SELECT copy_text(records(900, '{"450": "1"}'), '(FORMAT csv)');
SELECT copy_text(records(900, '{"900": "1,\"open"}'), '(FORMAT csv)');
SELECT copy_text(E'x\n', '', '(b)');
CREATE FUNCTION linger(a int) RETURNS bool LANGUAGE plpgsql STABLE PARALLEL SAFE
	AS 'BEGIN PERFORM pg_sleep(0.03) WHERE a = 1; RETURN true; END';
CALL create_twins('a int CHECK (linger(a)), b text');
SELECT copy_text(records(400, '{"100": "x,", "101": "y,", "201": "z,"}'), '(FORMAT csv)');

-- Indexes
CALL create_twins('a int PRIMARY KEY, b text');
SELECT copy_text(records(900, '{"5": "5,\"two\nlines\"", "750": "20,again"}'), '(FORMAT csv)');
SELECT write_input(records(900)::bytea), outcome(format('COPY @ FROM %L (FORMAT csv)', :'path'));
SET enable_seqscan = off;
SELECT same('SELECT * FROM @ WHERE a IN (1, 100, 101, 900)');
RESET enable_seqscan;

-- Defaults, generated and dropped columns, and domains
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CALL create_twins($$gone int, a positive, b text, c date DEFAULT current_date, d numeric,
	e int GENERATED ALWAYS AS (a * 2) STORED CHECK (e < 1000)$$);
CALL each('ALTER TABLE @ DROP gone');
SELECT how(records(250));
SELECT copy_text(records(250, '{"150": "-1,"}'), '(FORMAT csv)', '(a, b)');
SELECT copy_text(records(250, '{"150": ","}'), '(FORMAT csv)', '(a, b)');
SELECT split_part(copy_text(records(600), '(FORMAT csv)', '(a, b)'), E'\n', 3);
CALL create_twins('a int[], b jsonb, c numeric, d text');
SELECT how(E'{1},"{""k"": 1}"\n,\n');

-- Only plain spellings and NULLs, which reach the writer as vectors
CALL create_twins($$a smallint, b int, gone text, c bigint, d numeric(9, 2), e numeric, f real,
	g float8, h bool, i date, j timestamp, k timestamptz, l uuid, m text, n varchar(2), o char(3),
	absent numeric$$);
CALL each('ALTER TABLE @ DROP gone');
SELECT how(string_agg(CASE WHEN i % 7 = 0 THEN repeat(',', 14) ELSE concat_ws(',', -i, i * 999,
		i * 99999999999, i * 0.5, round(i / 7.0, i % 5), i * 0.1, i / 3::float8, i % 2,
		to_char(moment, 'YYYY-MM-DD,YYYY-MM-DD HH24:MI:SS.MS,YYYY-MM-DD"T"HH24:MI:SS"+02"'),
		md5(i::text)::uuid, '"a,""b"""', 'é', i % 100) END || E'\n', ''),
	columns => '(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)')
FROM generate_series(1, 250) i,
	LATERAL (SELECT timestamp '1999-12-01' + i * interval '99999.5 s') t (moment);

-- A partition on its own, and through its parent
CALL create_twins('a int, b text');
CREATE TABLE f_all (a int, b text) PARTITION BY RANGE (a);
CREATE TABLE h_all (a int, b text) PARTITION BY RANGE (a);
CALL each('ALTER TABLE @_all ATTACH PARTITION @ FOR VALUES FROM (0) TO (200)');
SELECT how(records(150));
SELECT copy_text(records(250), '(FORMAT csv)');
SELECT write_input(records(150)::bytea), outcome(format('COPY @_all FROM %L (FORMAT csv)', :'path')),
	same();
DROP TABLE f_all, h_all;

-- FREEZE
CALL create_twins('a int, b text');
SELECT outcome(format('COPY @ FROM %L (FORMAT csv, FREEZE)', :'path'));
BEGIN;
TRUNCATE f;
COPY f FROM :'path' (FORMAT csv, FREEZE);
COMMIT;
SELECT count(*), xmin::text FROM f GROUP BY 2;

-- What stays serial
CREATE FUNCTION unsafe(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN true; END';
CREATE FUNCTION safe(int) RETURNS bool LANGUAGE plpgsql STABLE PARALLEL SAFE
	AS 'BEGIN RETURN true; END';
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE DOMAIN doubtful AS int CHECK (unsafe(VALUE));
CREATE TABLE keys AS SELECT 1 AS a;
ALTER TABLE keys ADD PRIMARY KEY (a);
CREATE FUNCTION how_with(columns text, command text = 'SELECT', kind text = '') RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
	CALL create_twins(columns, kind);
	CALL each(command);
	RETURN how(E'1,\n');
END $$;
SELECT how_with('a int, b text, c serial');
SELECT how_with('a int, b text, c int GENERATED ALWAYS AS IDENTITY');
SELECT how_with('a int, b text, c bool DEFAULT random() < 2');
SELECT how_with('a int CHECK (unsafe(a)), b text');
SELECT how_with('a int, b doubtful[]');
SELECT how_with('a int REFERENCES keys, b text');
SELECT how_with('a int UNIQUE DEFERRABLE, b text');
SELECT how_with('a int, b text', 'CREATE TRIGGER t AFTER INSERT ON @ EXECUTE FUNCTION keep()');
SELECT how_with('a int, b text', kind => 'TEMP');
SELECT how_with('a int CHECK (safe(a)), b text', 'INSERT INTO @ VALUES (0)');
SELECT how_with('a int, b text', 'ALTER TABLE @ SET (parallel_workers = 0)');
-- and what does not
SELECT how_with('a int, b text', 'ALTER TABLE @ SET (autovacuum_enabled = off)');
SELECT how_with('a int CHECK (safe(a)), b text');
SELECT how_with('a serial, b text', 'INSERT INTO @ VALUES (0)');
SELECT how_with('a int, b text', 'CREATE TRIGGER t AFTER UPDATE ON @ EXECUTE FUNCTION keep()');
SELECT how_with('a int, b text', kind => 'UNLOGGED');

-- Left to itself, a small input stays serial, and a larger one turns parallel at a partition's end.
CALL create_twins('a int, b text');
SET flake.skew_handling = off;
SELECT how(records(250));
SET flake.skew_handling = auto;
SELECT how(records(250));
SET flake.partition_rows = 3000;
SELECT write_input(replace(records(10000), 'text', repeat('long', 50))::bytea);
SELECT last_trace() AS before \gset
SELECT outcome(format('COPY @ FROM %L (FORMAT csv)', :'path'));
SELECT last_trace() <> :'before', partition_rows(), same('SELECT a, length(b) FROM @');
SELECT copy_text(replace(records(10000, '{"2": "2,\"\n\"", "9000": "x,"}'), 'text', repeat('long', 50)),
	'(FORMAT csv)');
SET flake.skew_handling = force;

-- Privileges. An error shows only the columns that the user may see.
CALL create_twins($$a int CHECK (a > 0), b text, secret text DEFAULT 'secret'$$);
CREATE ROLE regress_loader;
GRANT USAGE ON SCHEMA twins TO regress_loader;
GRANT INSERT (a, b) ON f TO regress_loader;
SET ROLE regress_loader;
\set VERBOSITY sqlstate
COPY f (a, b) FROM :'path';
COPY f (a, b) FROM PROGRAM 'true';
RESET ROLE;
GRANT pg_read_server_files TO regress_loader;
SET ROLE regress_loader;
COPY f FROM :'path';
\set VERBOSITY default
COPY f (a, b) FROM STDIN;
1	fine
0	bad
\.
RESET ROLE;
ALTER TABLE f ENABLE ROW LEVEL SECURITY;
SET ROLE regress_loader;
COPY f (a, b) FROM :'path';
RESET ROLE;
BEGIN READ ONLY;
COPY f FROM :'path';
ROLLBACK;
SELECT count(*) FROM f;

DROP SCHEMA twins CASCADE;
DROP ROLE regress_loader;
