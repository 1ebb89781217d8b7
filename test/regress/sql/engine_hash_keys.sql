-- What builds hash keys has kernels, and the statements that load by such keys run in the engine.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/engine.psql
\set ECHO all
CALL create_twins('id int, z int, m numeric(9,2), n numeric, s text, w text, c char(4), u uuid, ok bool');
CALL each($$
	INSERT INTO @ SELECT g, nullif(g % 7 - 2, 4), (g - 1500) / 7.0,
		CASE WHEN g = 2500 THEN 'NaN' WHEN g % 13 > 0 THEN round((g - 20) / 70.0, g % 5) END,
		CASE WHEN g % 11 > 0 THEN 'o''neil ' || g % 50 END,
		left(repeat('é' || g, 100), g % 200) || CASE WHEN g = 2600 THEN repeat('x', 5000) ELSE '' END,
		'c' || g % 3, CASE WHEN g % 17 > 0 THEN md5(g::text)::uuid END, nullif(g % 3, 2) = 1
	FROM generate_series(1, 3000) g
$$);

SELECT expression, same(query) AS rows, row_by_row(query) FROM unnest(ARRAY[
	'md5(w)', 'md5(s)::uuid', 'sha224(convert_to(w, ''utf-8''))', 'substr(sha256(convert_to(w, ''UTF8'')), z, 20)',
	'convert_to(w, ''LATIN1'')', 'sha512(convert_to(w, ''UTF8''))', 'hashint8extended(id, z)',
	'u::text', 'upper(u::text)::uuid', '(''{'' || u || ''}'')::uuid', 'ok::text',
	'm::text', 'n::text', '(m / 3)::text', '(id * 1e-18)::text', '(id * -3e15)::text',
	'concat_ws(''|'', s, z, c, m, u, NULL, ''x'')', 'concat_ws(s, w, id)', 'concat_ws('', '', s, z)',
	'concat_ws(''|'', s, ok)', 'concat_ws(''|'', VARIADIC ARRAY[s, w])', 'length(concat_ws(repeat(w, 40), id, id, id))',
	'lpad(id::text, 6, ''0'')', 'rpad(s, z * 7, w)', 'initcap(s || w)', 'translate(w, ''0120'', ''ab'')',
	'(ARRAY[''a'', NULL, ''c''])[z]', '(''[-1:1]={1.5,NaN,3}''::numeric[])[z]', '(ARRAY[0.5, 2])[z]',
	'(''{{1,2},{3,4}}''::int[])[z]', '(ARRAY[1, 2, 3])[z:2]'
]) expression, format('SELECT id, %s FROM @', expression) query;

-- What is nearly a uuid is refused.
SELECT spelling, outcome(format('SELECT count((%s)::uuid) FROM @', spelling)) FROM unnest(ARRAY[
	'left(md5(w), 31) || ''g''', 'left(md5(w), 31) || '':''', '''`'' || left(md5(w), 31)', 'left(md5(w), 31)',
	'replace(u::text, ''-'', ''0'')', 'md5(w) || ''0'''
]) spelling;

-- A result that is also an argument of lag() is computed once.
CREATE FUNCTION window_functions(query text) RETURNS text LANGUAGE sql AS $$
	SELECT regexp_replace(jsonb_path_query_first(node(query), 'strict $.**.Functions', silent => true)::text,
		' OVER [^"]*', '', 'g')
$$;
SELECT same(query), window_functions(query) FROM unnest(ARRAY[
	'id + z, lag(id + z) OVER w', 'id + z, lead(id + z, 2, id) OVER w', 'id - z, lag(id + z) OVER w'
]) results, format('SELECT %s FROM @ WINDOW w AS (PARTITION BY c ORDER BY id) ORDER BY 2', results) query;
SELECT same_trace('SELECT 1 / (id - 2999), lag(1 / (id - 2999)) OVER (PARTITION BY c ORDER BY id) FROM @ LIMIT 5');

-- A subquery that MERGE or UPDATE joins is fused, unless its whole row is used.
CALL each('CREATE TABLE @_hub (key uuid, seen int, source text) USING flake');
ALTER TABLE h_hub SET ACCESS METHOD heap;
CREATE FUNCTION has_row_source(command text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE replace(command, '@', 'h');
	RETURN jsonb_path_exists(node(command), 'strict $.** ? (@.Operator == "Row Source")', silent => true);
END $$;
SELECT has_row_source(format(command, '(SELECT md5(c || z)::uuid AS key, max(id) AS id FROM @ GROUP BY 1) s')),
	same('TABLE @_hub')
FROM unnest(ARRAY[
	'MERGE INTO @_hub t USING %s ON t.key = s.key WHEN NOT MATCHED AND s.id > 2990 THEN INSERT VALUES (s.key, 0)',
	'MERGE INTO @_hub t USING %s ON t.key = s.key WHEN MATCHED THEN UPDATE SET seen = s.id
		WHEN NOT MATCHED THEN INSERT VALUES (s.key, -s.id)',
	'MERGE INTO @_hub t USING %s ON t.key = s.key WHEN MATCHED THEN UPDATE SET source = s::text',
	'DELETE FROM @_hub t USING %s WHERE t.key = s.key AND s.id = 2999'
]) command;
UPDATE f_hub t SET seen = 0 FROM (SELECT max(id) AS id, min(id) FROM f) s WHERE abs(t.seen) = s.id - 2 RETURNING s, t.seen;

DROP SCHEMA twins CASCADE;
