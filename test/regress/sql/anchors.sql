-- Statement ids, the commit record and the guard.
CREATE TABLE t (a int) USING flake;
CREATE TABLE u (a int) USING flake;
CREATE SEQUENCE mine START 42;
CREATE VIEW commits AS
SELECT s.relation::regclass, c.*
FROM flake.commit_catalog c JOIN flake.store_catalog s USING (store_id);
SELECT flake.last_statement_id();

-- One record for each table, without the statements and rows that were rolled back.
BEGIN;
INSERT INTO t VALUES (nextval('mine')), (0);
SELECT flake.last_statement_id() AS first \gset
SAVEPOINT s;
INSERT INTO t VALUES (1);
SELECT flake.last_statement_id() AS undone \gset
ROLLBACK TO s;
SELECT flake.last_statement_id() = :first AS back_to_first;
WITH other AS (INSERT INTO u VALUES (2)) INSERT INTO t VALUES (2);
SELECT flake.last_statement_id() AS second, pg_current_xact_id() AS writer \gset
COMMIT;
SELECT relation, coalesce(inserted, 1) AS inserted, xid = :'writer' AS by_writer,
	ids = ARRAY[:first, :second]::bigint[] AS both_ids,
	ids = ARRAY[:second]::bigint[] AS second_id, :undone = ANY (ids) AS undone_id
FROM commits, coalesce(statement_ids, ARRAY[last_statement_id]) ids ORDER BY relation::text;
SELECT count(DISTINCT stamp) AS stamps, flake.last_statement_id() = :second AS is_last, lastval()
FROM commits;

-- Another connection is another instance, and stamps rise even if the clock is set back.
SELECT setval('flake.stamp_counter', last_value + 2000000) > 0 AS clock_set_back
FROM flake.stamp_counter;
SELECT last_value AS latest_stamp FROM flake.stamp_counter \gset
\connect
INSERT INTO u VALUES (3);
SELECT count(DISTINCT instance_id) AS instances, flake.last_statement_id() > :second AS new_id,
	max(stamp) > timestamptz '2000-01-01 00:00+00' + :latest_stamp * interval '1 microsecond' AS later
FROM commits;
SELECT flake.last_statement_id() AS before_truncate \gset
TRUNCATE u;
SELECT flake.last_statement_id() > :before_truncate AS truncate_has_id;

-- A connection sees the anchors of its own open statements.
BEGIN;
INSERT INTO t VALUES (4);
SELECT flake.last_statement_id() AS first \gset
SAVEPOINT s;
INSERT INTO t VALUES (5);
SELECT flake.debug_disown_statement(flake.last_statement_id());
PREPARE open_anchors AS
SELECT kind, state, statement_id = :first AS is_first, since >= now() AS is_recent
FROM flake.anchors WHERE pid = pg_backend_pid() AND state <> 'flushing' ORDER BY statement_id;
EXECUTE open_anchors;
ROLLBACK TO s;
EXECUTE open_anchors;
COMMIT;
EXECUTE open_anchors;

-- The guard rejects a transaction with a statement that this instance does not own.
\set VERBOSITY terse
BEGIN;
INSERT INTO u VALUES (1);
SELECT flake.debug_disown_statement(flake.last_statement_id());
INSERT INTO u VALUES (2);
COMMIT;
\echo :SQLSTATE
TABLE u;

BEGIN;
INSERT INTO u VALUES (3);
SAVEPOINT s;
INSERT INTO u VALUES (4);
SELECT flake.debug_disown_statement(flake.last_statement_id());
ROLLBACK TO s;
COMMIT;

SET flake.anchor_guard = dry_run;
BEGIN;
INSERT INTO u VALUES (5);
SELECT flake.debug_disown_statement(flake.last_statement_id());
COMMIT;
SET flake.anchor_guard = off;
BEGIN;
INSERT INTO u VALUES (6);
SELECT flake.debug_disown_statement(flake.last_statement_id());
COMMIT;
RESET flake.anchor_guard;
TABLE u;
SELECT flake.debug_disown_statement(-1);

CREATE ROLE regress_flake_user;
SET ROLE regress_flake_user;
SET flake.anchor_guard = off;
SELECT flake.debug_disown_statement(1);
RESET ROLE;

DROP ROLE regress_flake_user;
DROP VIEW commits;
DROP SEQUENCE mine;
DROP TABLE t, u;

-- The clock catches up, so that later tests' points in time find their commits.
DO $$ BEGIN
	PERFORM setval('flake.stamp_counter', (extract(epoch FROM clock_timestamp() - '2000-01-01 00:00+00') * 1000000)::bigint);
END $$;
