-- The tables. applied_ts is when something was true in its source, and load_ts when the vault
-- learnt of it. There are no indexes: the loaders keep the keys unique.

-- Landing: only ever appended to, in any order.
CREATE TABLE land_crm (
    applied_ts timestamp NOT NULL, customer_id text NOT NULL, full_name text, email text,
    country text, segment text, credit_limit numeric(12, 2), birth_date date);
-- A row says that land_crm now has all customers that existed at that time.
CREATE TABLE land_crm_snapshot (applied_ts timestamp NOT NULL);
-- The rows of one customer and time are all the phones that the customer then had.
CREATE TABLE land_phone (
    applied_ts timestamp NOT NULL, customer_id text NOT NULL, kind text, number text);
-- An account has one owner at a time.
CREATE TABLE land_billing (
    applied_ts timestamp NOT NULL, account_no text NOT NULL, customer_id text NOT NULL);
-- Members buy under their CRM number. Guests get a number from the shop, which looks the same.
CREATE TABLE land_shop (
    applied_ts timestamp NOT NULL, account_no text NOT NULL, customer_id text NOT NULL,
    is_guest boolean NOT NULL);

-- Hubs and links. record_source is the source that saw the key first.
CREATE TABLE hub_customer (
    customer_hk uuid NOT NULL, collision_code text NOT NULL, customer_id text NOT NULL,
    record_source text NOT NULL, first_seen_ts timestamp NOT NULL, last_seen_ts timestamp NOT NULL,
    load_ts timestamptz NOT NULL DEFAULT now());
CREATE TABLE hub_account (
    account_hk uuid NOT NULL, account_no text NOT NULL,
    record_source text NOT NULL, first_seen_ts timestamp NOT NULL, last_seen_ts timestamp NOT NULL,
    load_ts timestamptz NOT NULL DEFAULT now());
CREATE TABLE link_customer_account (
    link_hk uuid NOT NULL, customer_hk uuid NOT NULL, account_hk uuid NOT NULL,
    record_source text NOT NULL, first_seen_ts timestamp NOT NULL, last_seen_ts timestamp NOT NULL,
    load_ts timestamptz NOT NULL DEFAULT now());

-- A row for each change of a customer in the CRM.
CREATE TABLE sat_customer (
    customer_hk uuid NOT NULL, applied_ts timestamp NOT NULL, hashdiff uuid NOT NULL,
    full_name text, email text, country text, segment text, credit_limit numeric(12, 2),
    birth_date date, load_ts timestamptz NOT NULL DEFAULT now());
-- Current PIT: which row of sat_customer is each customer's newest.
CREATE TABLE cpit_customer (
    customer_hk uuid NOT NULL, applied_ts timestamp NOT NULL, hashdiff uuid NOT NULL);
-- Extended record tracking: every state that was offered to a satellite, changed or not.
CREATE TABLE xts_customer (
    customer_hk uuid NOT NULL, applied_ts timestamp NOT NULL, record_target text NOT NULL,
    hashdiff uuid NOT NULL, load_ts timestamptz NOT NULL DEFAULT now());
-- Record tracking: when each source has mentioned a customer.
CREATE TABLE rts_customer (
    customer_hk uuid NOT NULL, applied_ts timestamp NOT NULL, record_source text NOT NULL,
    load_ts timestamptz NOT NULL DEFAULT now());
-- Status tracking: I when a customer appears in the CRM's snapshots, D when it disappears.
CREATE TABLE sts_customer (
    customer_hk uuid NOT NULL, applied_ts timestamp NOT NULL, status text NOT NULL,
    load_ts timestamptz NOT NULL DEFAULT now());
-- Multi-active: all of a customer's phones, whenever any changes. The hashdiff is the set's.
CREATE TABLE msat_phone (
    customer_hk uuid NOT NULL, applied_ts timestamp NOT NULL, hashdiff uuid NOT NULL,
    kind text, number text, load_ts timestamptz NOT NULL DEFAULT now());
-- Effectivity, driven by the account: one row opens an ownership, and a later one closes it.
CREATE TABLE esat_owner (
    link_hk uuid NOT NULL, account_hk uuid NOT NULL, applied_ts timestamp NOT NULL,
    start_ts timestamp NOT NULL, end_ts timestamp NOT NULL,
    load_ts timestamptz NOT NULL DEFAULT now());

-- What each load has taken from its stream.
CREATE TABLE load_log (
    stream text NOT NULL, records bigint NOT NULL, oldest_ts timestamp,
    load_ts timestamptz NOT NULL DEFAULT now());

CREATE VIEW current_customer AS
SELECT s.* FROM cpit_customer JOIN sat_customer s USING (customer_hk, applied_ts);
