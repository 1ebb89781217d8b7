-- Creates the vault in schema "vault", with its streams and tasks. See docs/data-vault.md.
\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS flake;
CREATE SCHEMA vault;
SET LOCAL search_path = vault;
SET LOCAL default_table_access_method = flake;

\ir model.sql
\ir staging.sql
\ir loaders.sql
\ir graph.sql
\ir sources.sql
COMMIT;
