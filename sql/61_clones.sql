
-- Each checks the caller's privileges.

CREATE FUNCTION flake.clone_table(source regclass, target text, at flake.point DEFAULT NULL,
	copy_grants boolean DEFAULT false)
RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'flake_clone_table';
COMMENT ON FUNCTION flake.clone_table IS 'creates a table that shares the source''s rows, as they are or as they were';

CREATE FUNCTION flake.clone_schema(source regnamespace, target text, at flake.point DEFAULT NULL)
RETURNS TABLE (object text, result text) LANGUAGE c AS 'MODULE_PATHNAME', 'flake_clone_schema';
COMMENT ON FUNCTION flake.clone_schema IS 'creates a schema with clones of the source''s objects';

CREATE FUNCTION flake.clone_database(prefix text, at flake.point DEFAULT NULL)
RETURNS TABLE (object text, result text) LANGUAGE c AS 'MODULE_PATHNAME', 'flake_clone_database';
COMMENT ON FUNCTION flake.clone_database IS 'clones every user schema at one point, under a prefix';

CREATE FUNCTION flake.undrop_table(name text DEFAULT NULL, id bigint DEFAULT NULL, rename_to text DEFAULT NULL)
RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'flake_undrop_table';
COMMENT ON FUNCTION flake.undrop_table IS 'brings back a dropped table, with its history';

CREATE FUNCTION flake.undrop_schema(name text, rename_to text DEFAULT NULL)
RETURNS regnamespace LANGUAGE c AS 'MODULE_PATHNAME', 'flake_undrop_schema';
COMMENT ON FUNCTION flake.undrop_schema IS 'brings back a dropped schema and the flake tables that went with it';

-- Tells the library which statement drops objects, so that it can save definitions in time.
CREATE FUNCTION flake.around_drop() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'flake_around_drop';

CREATE EVENT TRIGGER flake_before_drop ON ddl_command_start
WHEN TAG IN ('DROP TABLE', 'DROP SCHEMA', 'DROP OWNED') EXECUTE FUNCTION flake.around_drop();
ALTER EVENT TRIGGER flake_before_drop ENABLE ALWAYS;

CREATE EVENT TRIGGER flake_after_drop ON ddl_command_end
WHEN TAG IN ('DROP TABLE', 'DROP SCHEMA', 'DROP OWNED') EXECUTE FUNCTION flake.around_drop();
ALTER EVENT TRIGGER flake_after_drop ENABLE ALWAYS;
