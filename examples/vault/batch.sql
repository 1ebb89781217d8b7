-- Builds the vault a second time, in schema "batch": on heap, from all landed records at once. To be
-- a check it shares no view or function with the loaders, and finds changes by comparing columns.
\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_min_messages = warning;
DROP SCHEMA IF EXISTS batch CASCADE;
CREATE SCHEMA batch;
SET LOCAL search_path = batch;
SET LOCAL default_table_access_method = heap;
SET LOCAL flake.engine = off;

CREATE FUNCTION clean(key text) RETURNS text RETURN upper(trim(key));
CREATE FUNCTION hashed(key text, code text = 'default') RETURNS uuid
RETURN md5(concat(code, '|', clean(key)))::uuid;

-- Copies of the landed records. n numbers those of one key in time.
CREATE TEMP TABLE crm ON COMMIT DROP AS
SELECT *, hashed(customer_id) AS customer_hk,
       md5(ROW(full_name, email, country, segment, credit_limit,
               birth_date - '1900-01-01')::text)::uuid AS hashdiff,
       row_number() OVER (PARTITION BY clean(customer_id) ORDER BY applied_ts) AS n
FROM vault.land_crm;

CREATE TEMP TABLE phones ON COMMIT DROP AS
SELECT clean(customer_id) AS customer_id, applied_ts,
       array_agg(DISTINCT ARRAY[kind, number]) AS phones,
       rank() OVER (PARTITION BY clean(customer_id) ORDER BY applied_ts) AS n
FROM vault.land_phone GROUP BY 1, 2;

CREATE TEMP TABLE mentions ON COMMIT DROP AS
SELECT *, hashed(customer_id, code) AS customer_hk, hashed(account_no) AS account_hk,
       CASE WHEN account_no IS NOT NULL THEN md5(ROW(code, customer_id, account_no)::text)::uuid END
           AS link_hk
FROM (SELECT 'crm', applied_ts, 'default', clean(customer_id), NULL FROM crm
      UNION ALL SELECT 'phone', applied_ts, 'default', customer_id, NULL FROM phones
      UNION ALL SELECT 'billing', applied_ts, 'default', clean(customer_id), clean(account_no)
                FROM vault.land_billing
      UNION ALL SELECT 'shop', applied_ts, CASE WHEN is_guest THEN 'shop' ELSE 'default' END,
                       clean(customer_id), clean(account_no) FROM vault.land_shop
) AS landed (source, applied_ts, code, customer_id, account_no);
ANALYZE crm, phones, mentions;

CREATE TABLE hub_customer AS
SELECT customer_hk, code AS collision_code, customer_id,
       (array_agg(source ORDER BY applied_ts, source))[1] AS record_source,
       min(applied_ts) AS first_seen_ts, max(applied_ts) AS last_seen_ts
FROM mentions GROUP BY 1, 2, 3;

CREATE TABLE hub_account AS
SELECT account_hk, account_no, (array_agg(source ORDER BY applied_ts, source))[1] AS record_source,
       min(applied_ts) AS first_seen_ts, max(applied_ts) AS last_seen_ts
FROM mentions WHERE account_no IS NOT NULL GROUP BY 1, 2;

CREATE TABLE link_customer_account AS
SELECT link_hk, customer_hk, account_hk,
       (array_agg(source ORDER BY applied_ts, source))[1] AS record_source,
       min(applied_ts) AS first_seen_ts, max(applied_ts) AS last_seen_ts
FROM mentions WHERE account_no IS NOT NULL GROUP BY 1, 2, 3;

CREATE TABLE rts_customer AS
SELECT DISTINCT customer_hk, applied_ts, source AS record_source FROM mentions;

CREATE TABLE xts_customer AS
SELECT DISTINCT customer_hk, applied_ts, 'sat_customer' AS record_target, hashdiff FROM crm;

CREATE TABLE sat_customer AS
SELECT customer_hk, applied_ts, hashdiff, full_name, email, country, segment, credit_limit, birth_date
FROM crm c
WHERE NOT EXISTS (
    SELECT FROM crm b WHERE b.customer_hk = c.customer_hk AND b.n = c.n - 1
    AND (b.full_name, b.email, b.country, b.segment, b.credit_limit, b.birth_date) IS NOT DISTINCT FROM
        (c.full_name, c.email, c.country, c.segment, c.credit_limit, c.birth_date));

CREATE TABLE cpit_customer AS
SELECT customer_hk, applied_ts, hashdiff FROM sat_customer
WHERE (customer_hk, applied_ts) IN (SELECT customer_hk, max(applied_ts) FROM sat_customer GROUP BY 1);

CREATE TABLE msat_phone AS
SELECT hashed(customer_id) AS customer_hk, applied_ts, phones[i][1] AS kind, phones[i][2] AS number
FROM phones p, generate_subscripts(phones, 1) AS i
WHERE NOT EXISTS (SELECT FROM phones b
                  WHERE b.customer_id = p.customer_id AND b.n = p.n - 1 AND b.phones = p.phones);

-- Each unbroken run of snapshots with a customer starts with an I, and a D follows it.
CREATE TABLE sts_customer AS
WITH snapshots AS (
    SELECT applied_ts, rank() OVER (ORDER BY applied_ts) AS nth FROM vault.land_crm_snapshot GROUP BY 1),
runs AS (
    SELECT customer_hk, unnest(range_agg(int8range(nth, nth + 1))) AS run
    FROM crm JOIN snapshots USING (applied_ts) GROUP BY 1)
SELECT customer_hk, applied_ts, 'I' AS status FROM runs JOIN snapshots ON nth = lower(run)
UNION ALL
SELECT customer_hk, applied_ts, 'D' FROM runs JOIN snapshots ON nth = upper(run);

-- Each unbroken run of records with one owner is opened, and closed where the next one starts.
CREATE TABLE esat_owner AS
WITH records AS (
    SELECT account_hk, link_hk, applied_ts,
           dense_rank() OVER (PARTITION BY account_hk ORDER BY applied_ts)
           - dense_rank() OVER (PARTITION BY account_hk, link_hk ORDER BY applied_ts) AS run
    FROM mentions WHERE source = 'billing'),
runs AS (
    SELECT link_hk, account_hk, min(applied_ts) AS start_ts,
           lead(min(applied_ts)) OVER (PARTITION BY account_hk ORDER BY min(applied_ts)) AS end_ts
    FROM records GROUP BY link_hk, account_hk, run)
SELECT link_hk, account_hk, start_ts AS applied_ts, start_ts, 'infinity' AS end_ts FROM runs
UNION ALL
SELECT link_hk, account_hk, end_ts, start_ts, end_ts FROM runs WHERE end_ts IS NOT NULL;

-- For each of these tables, its rows, and how many only it or only the vault's has.
CREATE FUNCTION compare() RETURNS TABLE (name name, rows bigint, differences bigint)
LANGUAGE plpgsql AS $$
DECLARE
    columns text;
BEGIN
    FOR name, columns IN
        SELECT table_name, string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
        WHERE table_schema = 'batch' GROUP BY 1 ORDER BY 1
    LOOP
        EXECUTE format('SELECT coalesce(sum(expected), 0), coalesce(sum(abs(surplus)), 0)
                        FROM (SELECT count(*) FILTER (WHERE side < 0) AS expected, sum(side) AS surplus
                              FROM (SELECT %2$s, 1 AS side FROM vault.%1$I
                                    UNION ALL SELECT %2$s, -1 FROM batch.%1$I) AS sides
                              GROUP BY %2$s) AS counted', name, columns) INTO rows, differences;
        RETURN NEXT;
    END LOOP;
END $$;
COMMIT;
