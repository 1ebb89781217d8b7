-- What "make vault" shows: psql -v customers=10000 -f run.sql, in a database without these schemas.
\ir install.sql
\pset footer off

\echo
\echo Landing ten days for :customers customers, and running the task graph after each ...
SELECT format('CALL vault.land(%s, %s)', day, :customers), 'CALL vault.load_now()'
FROM generate_series(1, 10) AS day \gexec

\echo
SELECT name AS task, count(*) AS runs, round(extract(epoch FROM sum(finished_at - started_at)), 2) AS seconds
FROM flake.task_history WHERE name LIKE 'vault.%' AND state = 'succeeded' GROUP BY 1 ORDER BY 1;

\echo The current customers, through the PIT table:
\echo
SELECT segment, count(*) AS customers, sum(credit_limit) AS credit
FROM vault.current_customer GROUP BY 1 ORDER BY 1;

\echo Loading the same records on heap, all at once ...
\echo
\ir batch.sql
CREATE TEMP TABLE comparison AS SELECT * FROM batch.compare();
TABLE comparison;
DO $$
BEGIN
    IF EXISTS (SELECT FROM comparison WHERE differences > 0) THEN
        RAISE 'the vault differs from the batch load on heap';
    END IF;
END $$;
\echo The vault equals the batch load on heap.
\echo
