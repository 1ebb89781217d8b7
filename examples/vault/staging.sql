-- Staging is views that add the hashes, so it stores nothing.

CREATE FUNCTION business_key(raw text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN upper(btrim(raw));

-- Equal business keys are one entity only under the same collision code.
CREATE FUNCTION hash_key(collision_code text, raw text) RETURNS uuid
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN md5(collision_code || '|' || business_key(raw))::uuid;

-- Here and in hashdiffs, a row's text keeps NULL from '', and ('a,b', 'c') from ('a', 'b,c').
CREATE FUNCTION link_key(collision_code text, customer_id text, account_no text) RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN md5(ROW(collision_code, business_key(customer_id), business_key(account_no))::text)::uuid;

-- The date goes in as a number, since its text depends on DateStyle.
CREATE VIEW stg_crm AS
SELECT hash_key('default', customer_id) AS customer_hk, 'default'::text AS collision_code,
       business_key(customer_id) AS customer_id, 'crm'::text AS record_source, applied_ts,
       md5(ROW(full_name, email, country, segment, credit_limit,
               birth_date - date '1900-01-01')::text)::uuid AS hashdiff,
       full_name, email, country, segment, credit_limit, birth_date
FROM land_crm;

CREATE VIEW stg_phone AS
SELECT hash_key('default', customer_id) AS customer_hk, 'default'::text AS collision_code,
       business_key(customer_id) AS customer_id, 'phone'::text AS record_source, applied_ts,
       kind, number
FROM land_phone;

CREATE VIEW stg_billing AS
SELECT hash_key('default', customer_id) AS customer_hk, 'default'::text AS collision_code,
       business_key(customer_id) AS customer_id, 'billing'::text AS record_source, applied_ts,
       hash_key('default', account_no) AS account_hk, business_key(account_no) AS account_no,
       link_key('default', customer_id, account_no) AS link_hk
FROM land_billing;

CREATE VIEW stg_shop AS
SELECT hash_key(collision_code, customer_id) AS customer_hk, collision_code,
       business_key(customer_id) AS customer_id, 'shop'::text AS record_source, applied_ts,
       hash_key('default', account_no) AS account_hk, business_key(account_no) AS account_no,
       link_key(collision_code, customer_id, account_no) AS link_hk
FROM (SELECT *, CASE WHEN is_guest THEN 'shop' ELSE 'default' END AS collision_code
      FROM land_shop) AS coded;

CREATE VIEW stg_mention AS
SELECT customer_hk, applied_ts, record_source FROM stg_crm
UNION ALL SELECT customer_hk, applied_ts, record_source FROM stg_phone
UNION ALL SELECT customer_hk, applied_ts, record_source FROM stg_billing
UNION ALL SELECT customer_hk, applied_ts, record_source FROM stg_shop;
