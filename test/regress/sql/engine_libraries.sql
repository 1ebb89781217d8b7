-- Each setting is defined once and can be found, also one that was set and reset before.
SET flake.partition_rows = 500;
SET flake.inline_rows = 1;
RESET flake.inline_rows;
SET "Flaké.other" = 1;
LOAD 'flake';
SELECT count(*) = count(DISTINCT name) AS once, count(*) = count(current_setting(name)) AS found,
	current_setting('flake.partition_rows') AS kept, current_setting('flake.inline_rows') AS reset,
	current_setting('flaké.other') AS other
FROM pg_settings WHERE name ~ 'flake';
RESET flake.partition_rows;

-- Workers do not load the JIT provider just because their leader has.
CREATE TABLE numbers USING flake AS SELECT generate_series(1, 20) AS n;
CREATE FUNCTION libraries(n int, leader int) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
	maps text := pg_read_file('/proc/self/maps', 0, 1000000);
BEGIN
	RETURN CASE WHEN pg_backend_pid() <> leader THEN
		concat_ws(', ', substring(maps, 'llvmjit'), substring(maps, 'flake(?=\.so)')) END;
END $$;
SELECT pg_jit_available() IS NOT NULL AS has_tried, pg_backend_pid() AS leader \gset
SET flake.engine = force;
SET parallel_setup_cost = 0;
SET parallel_leader_participation = off;
SELECT max(libraries(n, :leader)) FROM numbers;
DROP TABLE numbers;
DROP FUNCTION libraries;
