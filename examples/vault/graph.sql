-- The streams and tasks. No loader reads another's tables, so all are children of one root.

-- A stream is only an offset, so each loader has its own, named after it.
CREATE VIEW loaders (name, source, command) AS
SELECT format('%s_%s', target, source), 'stg_' || source,
       format('CALL load_keys(%L, %L, VARIADIC %L)', target, format('%s_%s_stream', target, source), columns)
FROM (VALUES
    ('hub_customer', '{customer_hk, collision_code, customer_id}', ARRAY['crm', 'phone', 'billing', 'shop']),
    ('hub_account', '{account_hk, account_no}', ARRAY['billing', 'shop']),
    ('link_customer_account', '{link_hk, customer_hk, account_hk}', ARRAY['billing', 'shop'])
) AS keys (target, columns, sources), unnest(sources) AS source
UNION ALL VALUES
    ('sat_customer', 'stg_crm', 'CALL load_sat_customer()'),
    ('rts_customer', 'stg_mention', 'CALL load_rts_customer()'),
    ('msat_phone', 'stg_phone', 'CALL load_msat_phone()'),
    ('sts_customer', 'land_crm_snapshot', 'CALL load_sts_customer()'),
    ('esat_owner', 'stg_billing', 'CALL load_esat_owner()');

DO $$
DECLARE
    loader record;
BEGIN
    PERFORM flake.create_task('load_vault', 'SELECT', schedule => '1 minute', retries => 2,
        condition => $if$EXISTS (SELECT FROM loaders
                                 WHERE flake.stream_has_data((name || '_stream')::regclass))$if$);

    FOR loader IN SELECT *, name || '_stream' AS stream FROM loaders LOOP
        PERFORM flake.create_stream(loader.stream, loader.source::regclass, append_only => true);
        PERFORM flake.resume_task(flake.create_task(
            loader.name || '_task', loader.command, after => '{load_vault}',
            condition => format('flake.stream_has_data(%L)', loader.stream)));
    END LOOP;
END $$;

-- Runs the graph now, whether or not its schedule is resumed, and waits for it.
CREATE PROCEDURE load_now() LANGUAGE plpgsql AS $$
DECLARE
    run bigint := flake.execute_task('vault.load_vault');
    failures text;
BEGIN
    COMMIT;
    WHILE (SELECT is_running FROM flake.tasks WHERE name = 'vault.load_vault') LOOP
        PERFORM pg_sleep(0.02);
        COMMIT;
    END LOOP;

    SELECT string_agg(format('%s: %s', name, coalesce(error, state)), E'\n') INTO failures
    FROM (SELECT DISTINCT ON (name) * FROM flake.task_history WHERE run_id = run
          ORDER BY name, attempt DESC) AS last_attempts
    WHERE state NOT IN ('succeeded', 'skipped');
    IF failures IS NOT NULL THEN
        RAISE 'the vault was not fully loaded'
            USING DETAIL = failures, HINT = 'The records stay in the streams for the next run.';
    END IF;
END $$;
