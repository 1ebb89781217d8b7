-- Seeded odd input: parallel COPY gives heap's rows, or its error and line.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/copying.psql
\set ECHO all
SELECT setseed(0.5);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
	AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';
CREATE FUNCTION below(bound int) RETURNS int LANGUAGE sql AS 'SELECT floor(random() * bound)';

-- Mostly valid records of three fields, in the syntax of bytea's escape format.
CREATE FUNCTION odd_input(is_csv bool, escape text) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
	line_end text := pick(E'\n', E'\n', E'\n', E'\r\n', E'\r\n', E'\r');
	input text := '';
	field text;
BEGIN
	FOR record IN 1..1 + below(9) LOOP
		FOR column_number IN 1..3 LOOP
			field := '';
			IF column_number = 1 THEN
				field := pick(below(1000)::text, below(1000)::text, ' 7');
			ELSIF is_csv AND random() < 0.5 THEN
				FOR part IN 1..below(4) LOOP
					field := field || pick('a', ',', 'N', escape || '"', escape || escape, E'\n',
						E'\r', E'\r\n', '\\.', 'é', repeat('x', below(90)));
				END LOOP;
				field := pick('', '', '', '', ' ') || '"' || field || '"' || pick('', '', '', '', 'z');
			ELSE
				FOR part IN 1..below(3) LOOP
					field := field || CASE WHEN is_csv THEN pick('b', 'N', '\\', '.', ' ', 'ü')
						ELSE pick('b', '\\N', '\\\\', '\\,', '\\t', '\\n', '\\101', '\\x41', '\\q',
							E'\\\\\n', E'\\\\\r', '"', 'ü', repeat('y', below(90))) END;
				END LOOP;
			END IF;
			IF random() < 0.04 THEN
				field := pick('', field) || pick('"', ',', '\\', E'\n', E'\r', '\\.', '\377', '\303',
					'\000', '\\000', '\\xff', 'x', '\\.' || line_end, line_end || '\\.' || line_end);
			END IF;
			input := input || field || CASE WHEN column_number < 3 THEN ',' ELSE line_end END;
		END LOOP;
	END LOOP;
	RETURN decode(CASE WHEN random() < 0.2 THEN left(input, -length(line_end)) ELSE input END,
		'escape');
END $$;

CREATE FUNCTION odd_copy() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	is_csv bool := random() < 0.6;
	escape text := pick('"', '"', '\', '!');
	options text := pick('', '', ', HEADER') || pick('', '', ', NULL ''N''')
		|| pick('', '', '', ', ENCODING ''LATIN1''');
BEGIN
	IF is_csv THEN
		options := options || format(', FORMAT csv, ESCAPE %L', escape)
			|| pick('', ', FORCE_NULL (b)') || pick('', ', FORCE_NOT_NULL (b, c)');
	END IF;
	PERFORM set_config('flake.partition_rows', pick('1', '2', '3', '1000'), true),
		set_config('flake.enable_avx2', pick('on', 'off'), true);
	RETURN copy_bytes(odd_input(is_csv, replace(escape, '\', '\\')),
		'(DELIMITER '',''' || options || ')');
END $$;

-- Versions differ in what they accept, so only the mix of outcomes is shown.
CREATE FUNCTION odd_copies(count int) RETURNS TABLE (some_load bool, some_fail bool)
LANGUAGE sql AS $$
	SELECT avg((result LIKE '% rows')::int) > 0.3, avg((result NOT LIKE '% rows')::int) > 0.1
	FROM (SELECT odd_copy() FROM generate_series(1, count)) outcomes (result)
$$;

CALL create_twins('a int, b text, c varchar(150)');
SELECT some_load FROM odd_copies(12);

-- The leader alone goes the same way, and sooner.
SET max_parallel_workers = 0;
SELECT * FROM odd_copies(200);

-- Plain spellings, and others that differ from one in a byte, against the types' input functions.
CREATE FUNCTION near(plain text) RETURNS text LANGUAGE sql AS $$
	SELECT overlay(plain PLACING pick('', '0', '1', '2', '3', '6', '9', '-', '+', '.', ' ', ':', 'e',
									  'T', 'g', 'é', below(100)::text)
				   FROM 1 + below(length(plain) + 1) FOR below(2))
$$;

CREATE FUNCTION accepts(spelling text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT jsonb_populate_record(NULL::h, $1)' USING jsonb_build_object('v', spelling);
	RETURN true;
EXCEPTION WHEN data_exception THEN
	RETURN false;
END $$;

-- The valid ones are loaded together, and a few of the others one at a time.
CREATE FUNCTION spell(type text, plain text[]) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	valid text;
	invalid text[];
BEGIN
	CALL create_twins('v ' || type);
	SELECT string_agg(s || E'\n', '') FILTER (WHERE is_valid), array_agg(s) FILTER (WHERE NOT is_valid)
	INTO valid, invalid
	FROM (SELECT s, accepts(s) FROM (
			SELECT unnest(plain) UNION ALL
			SELECT near(pick(VARIADIC plain)) FROM generate_series(1, 80)) spellings (s)
		  OFFSET 0) judged (s, is_valid);
	RETURN copy_text(valid || E'\\N\n') LIKE '% rows' AND NOT EXISTS (
		SELECT FROM unnest(invalid[:8]) s WHERE copy_text(s || E'\n') LIKE '% rows');
END $$;

RESET flake.partition_rows;
SET timezone = 'Europe/Berlin';
SELECT type, spell(type, plain) FROM (VALUES
	('smallint', '{0,-0,32767,32768,-32768,-32769,007,-}'::text[]),
	('int', '{12,2147483647,2147483648,-2147483648,-2147483649,""}'),
	('bigint', '{999999999999999999,9223372036854775807,9223372036854775808,-9223372036854775808}'),
	('numeric(5, 2)', '{999.99,1000,999.995,-0.00,.5,5.,.,1.005,NaN,1e2}'),
	('numeric(2, 4)', '{0.0099,0.01,0}'),
	('numeric(3, -1)', '{1234,9995}'),
	('numeric(30, 10)', '{123456789.12,999999999999999999,-0.0000000001}'),
	('numeric', '{1.50,-0,0.00000000000000001,999999999999999999,1.2.3,Infinity}'),
	('real', '{0.1,-0,16777217,1.0000001,0.00000000001,3.4028236e38,1e-45,1e-46,nan}'),
	('float8', '{0.1,-0.0,9007199254740993,0.30000000000000004,1e308,1e309,4e-324,1e-400}'),
	('bool', '{t,f,true,false,1,0,TRUE,yes,tr,10}'),
	('date', '{2024-02-29,2023-02-29,1900-02-29,0001-01-01,0000-01-01,2024-04-31,2024-13-01}'),
	('timestamp', '{"1999-12-31 23:59:59.999999","2024-02-29T24:00:00","0001-01-01 00:00:60",
		"2024-01-01 10:00:00.1234565","2024-01-01 10:00:00+02","2024-01-01 10:60:00"}'),
	('timestamp(1)', '{"1969-12-31 23:59:59.9","1969-12-31 23:59:59.95"}'),
	('timestamptz', '{"2024-03-31 02:30:00","2024-10-27 02:30:00.5","1800-01-01 00:00:00",
		"2024-01-01T00:00:00-15:59","2024-01-01 00:00:00.25+16","2024-01-01 00:00:00Z"}'),
	('uuid', '{a0eebc99-9C0B-4ef8-bb6d-6bb9bd380aFf,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1g}'),
	('varchar(3)', '{abc,"abc  ",abcd,ééé,éééé,""}'),
	('char(3)', '{a,é,abc,"abc ",abcd,ééé,""}'),
	('bpchar', '{"a  ",é}')) types (type, plain);

DROP SCHEMA twins CASCADE;
