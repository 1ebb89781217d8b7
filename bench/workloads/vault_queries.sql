-- latest_by_window: the current satellite rows by row_number()
SELECT segment, count(*), sum(credit_limit)
FROM (SELECT *, row_number() OVER (PARTITION BY customer_hk ORDER BY load_ts DESC) AS rn FROM
      sat_customer) s
WHERE rn = 1
GROUP BY segment
ORDER BY segment;

-- latest_by_distinct: the same by DISTINCT ON
SELECT segment, count(*), sum(credit_limit)
FROM (SELECT DISTINCT ON (customer_hk) segment, credit_limit FROM sat_customer ORDER BY customer_hk,
      load_ts DESC) s
GROUP BY segment
ORDER BY segment;

-- latest_by_pit: the same by a join to the current PIT
SELECT s.segment, count(*), sum(s.credit_limit)
FROM cpit_customer p
JOIN sat_customer s ON s.customer_hk = p.customer_hk AND s.load_ts = p.load_ts
GROUP BY s.segment
ORDER BY s.segment;

-- changed_last_day: only the join tells which satellite rows matter
SELECT s.country, count(*), sum(s.credit_limit)
FROM cpit_customer p
JOIN sat_customer s ON s.customer_hk = p.customer_hk AND s.load_ts = p.load_ts
WHERE p.load_ts >= timestamp '2025-01-10'
GROUP BY s.country
ORDER BY s.country;

-- as_of_day: the state as of day 5
SELECT country, count(*), sum(credit_limit)
FROM (SELECT *, row_number() OVER (PARTITION BY customer_hk ORDER BY load_ts DESC) AS rn FROM
      sat_customer WHERE load_ts < timestamp '2025-01-06') s
WHERE rn = 1
GROUP BY country
ORDER BY country;

-- history_by_id: one customer's history, by business key
SELECT s.load_ts, s.segment, s.credit_limit
FROM hub_customer h
JOIN sat_customer s ON s.customer_hk = h.customer_hk
WHERE h.customer_id = 'C000000042'
ORDER BY s.load_ts;

-- history_by_hash: the same by hash key, which is hk20('C000000042')
SELECT load_ts, segment, credit_limit
FROM sat_customer
WHERE customer_hk = decode('5c87b8babd9afdd77f15eba05d80afe9becd213e', 'hex')
ORDER BY load_ts;

-- mart: both hubs, the link, the PIT and the satellite
SELECT s.country, s.segment, count(DISTINCT h.customer_id) AS customers, count(DISTINCT
      a.account_no) AS accounts
FROM hub_customer h
JOIN cpit_customer p ON p.customer_hk = h.customer_hk
JOIN sat_customer s ON s.customer_hk = p.customer_hk AND s.load_ts = p.load_ts
JOIN link_customer_account l ON l.customer_hk = h.customer_hk
JOIN hub_account a ON a.account_hk = l.account_hk
WHERE s.is_active
GROUP BY 1, 2
ORDER BY 1, 2;

-- account_owners: the current owner of each account
SELECT owners, count(*), min(last_seen_ts)
FROM (SELECT last_seen_ts, count(*) OVER (PARTITION BY account_hk) AS owners, row_number() OVER
      (PARTITION BY account_hk ORDER BY last_seen_ts DESC) AS rn FROM link_customer_account) l
WHERE rn = 1
GROUP BY owners
ORDER BY owners;

-- statuses: customers present and gone
SELECT status, count(*)
FROM (SELECT DISTINCT ON (customer_hk) status FROM sts_customer ORDER BY customer_hk, load_ts DESC)
      s
GROUP BY status
ORDER BY status;

-- rows_per_load: a load dashboard
SELECT load_ts, count(*)
FROM sat_customer
GROUP BY load_ts
ORDER BY load_ts;

-- high_water: the first and the last load
SELECT count(*), min(load_ts), max(load_ts)
FROM sat_customer
ORDER BY 1;

-- newest_rows: a top-N by time
SELECT load_ts, encode(customer_hk, 'hex'), credit_limit
FROM sat_customer
ORDER BY load_ts DESC, customer_hk
LIMIT 10;

-- duplicate_keys: a test of the hub that finds nothing
SELECT count(*)
FROM (SELECT customer_hk FROM hub_customer GROUP BY customer_hk HAVING count(*) > 1) d
ORDER BY 1;

-- orphans: a test of the satellite that finds nothing
SELECT count(*)
FROM sat_customer s
WHERE NOT EXISTS (SELECT 1 FROM hub_customer h WHERE h.customer_hk = s.customer_hk)
ORDER BY 1;

-- repeated_states: a test of the hashdiffs that finds nothing
SELECT count(*)
FROM (SELECT hashdiff, lag(hashdiff) OVER (PARTITION BY customer_hk ORDER BY load_ts) AS previous
      FROM sat_customer) s
WHERE hashdiff = previous
ORDER BY 1;
