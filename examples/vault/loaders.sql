-- One procedure for each pattern. Each is one transaction on a stream of its own, and leaves the
-- same rows however the landed records were ordered, repeated or divided among loads.

-- Consumes the stream, and returns its oldest applied_ts. The rest of the transaction still sees
-- the same records in it, and a second load of it waits here.
CREATE FUNCTION begin_load(stream regclass, OUT since timestamp)
LANGUAGE plpgsql SET search_path = vault AS $$
BEGIN
    EXECUTE format('INSERT INTO load_log SELECT %1$L, count(*), min(applied_ts) FROM %1$s
                    RETURNING oldest_ts', stream) INTO since;
END $$;

-- A hub or a link. The first of the columns is its hash key. MERGEs of one flake table take turns,
-- and each sees what the others inserted, so sources can load at once without a unique index.
CREATE PROCEDURE load_keys(target regclass, stream regclass, VARIADIC columns text[])
LANGUAGE plpgsql SET search_path = vault AS $$
BEGIN
    PERFORM begin_load(stream);
    EXECUTE format($merge$
        MERGE INTO %1$s t
        USING (SELECT %4$s, record_source, min(applied_ts) AS first_ts, max(applied_ts) AS last_ts
               FROM %2$s GROUP BY %4$s, record_source) s ON t.%3$I = s.%3$I
        WHEN NOT MATCHED THEN
            INSERT (%4$s, record_source, first_seen_ts, last_seen_ts)
            VALUES (%4$s, record_source, first_ts, last_ts)
        WHEN MATCHED AND (s.first_ts, s.record_source) < (t.first_seen_ts, t.record_source) THEN
            UPDATE SET record_source = s.record_source, first_seen_ts = s.first_ts,
                       last_seen_ts = greatest(s.last_ts, t.last_seen_ts)
        WHEN MATCHED AND s.last_ts > t.last_seen_ts THEN
            UPDATE SET last_seen_ts = s.last_ts
        $merge$, target, stream, columns[1],
        (SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name));
END $$;

-- A key's first new state is compared with the PIT, and each later one with the one before it.
CREATE PROCEDURE append_changes(horizon timestamp) LANGUAGE plpgsql SET search_path = vault AS $$
BEGIN
    INSERT INTO sat_customer
    SELECT customer_hk, s.applied_ts, s.hashdiff,
           full_name, email, country, segment, credit_limit, birth_date
    FROM (SELECT customer_hk, applied_ts, hashdiff,
                 full_name, email, country, segment, credit_limit, birth_date,
                 lag(hashdiff) OVER (PARTITION BY customer_hk ORDER BY applied_ts) AS previous
          FROM sat_customer_stream WHERE applied_ts > horizon) s
    LEFT JOIN cpit_customer p USING (customer_hk)
    WHERE s.hashdiff IS DISTINCT FROM coalesce(s.previous, p.hashdiff)
    ORDER BY s.applied_ts;
END $$;

-- For keys with a late record, makes the satellite agree with their whole timeline in the XTS. A
-- state that has become a change was not stored for its time, so its columns are found by hashdiff.
CREATE PROCEDURE correct_timelines(horizon timestamp) LANGUAGE plpgsql SET search_path = vault AS $$
BEGIN
    MERGE INTO sat_customer t
    USING (
        WITH late AS (
            SELECT customer_hk, hashdiff, full_name, email, country, segment, credit_limit, birth_date
            FROM sat_customer_stream WHERE applied_ts <= horizon),
        timeline AS (
            SELECT customer_hk, applied_ts, hashdiff, hashdiff IS DISTINCT FROM
                   lag(hashdiff) OVER (PARTITION BY customer_hk ORDER BY applied_ts) AS is_change
            FROM xts_customer
            WHERE record_target = 'sat_customer' AND customer_hk IN (SELECT customer_hk FROM late)),
        states AS (
            SELECT * FROM late
            UNION
            SELECT customer_hk, hashdiff, full_name, email, country, segment, credit_limit, birth_date
            FROM sat_customer WHERE customer_hk IN (SELECT customer_hk FROM late))
        SELECT * FROM timeline JOIN states USING (customer_hk, hashdiff)
    ) s ON t.customer_hk = s.customer_hk AND t.applied_ts = s.applied_ts
    WHEN NOT MATCHED AND s.is_change THEN
        INSERT VALUES (customer_hk, applied_ts, hashdiff,
                       full_name, email, country, segment, credit_limit, birth_date)
    WHEN MATCHED AND NOT s.is_change THEN DELETE;
END $$;

-- The XTS, the satellite and its PIT commit together, since the next load relies on all three.
CREATE PROCEDURE load_sat_customer() LANGUAGE plpgsql SET search_path = vault AS $$
DECLARE
    since timestamp := begin_load('sat_customer_stream');
    -- A record is late unless it is newer than all that were loaded before.
    horizon timestamp := (SELECT coalesce(max(applied_ts), '-infinity') FROM xts_customer
                          WHERE record_target = 'sat_customer');
BEGIN
    INSERT INTO xts_customer
    SELECT DISTINCT customer_hk, applied_ts, 'sat_customer', hashdiff FROM sat_customer_stream s
    WHERE NOT EXISTS (SELECT FROM xts_customer x
                      WHERE x.record_target = 'sat_customer' AND x.applied_ts >= since
                        AND x.customer_hk = s.customer_hk AND x.applied_ts = s.applied_ts);

    CALL append_changes(horizon);
    IF since <= horizon THEN
        CALL correct_timelines(horizon);
    END IF;

    MERGE INTO cpit_customer t
    USING (SELECT DISTINCT ON (customer_hk) *
           FROM (SELECT customer_hk, applied_ts, hashdiff FROM sat_customer
                 WHERE applied_ts > horizon
                 UNION ALL
                 SELECT customer_hk, applied_ts, hashdiff FROM sat_customer
                 WHERE since <= horizon AND customer_hk IN
                       (SELECT customer_hk FROM sat_customer_stream WHERE applied_ts <= horizon)) touched
           ORDER BY customer_hk, applied_ts DESC) s ON t.customer_hk = s.customer_hk
    WHEN NOT MATCHED THEN INSERT VALUES (customer_hk, applied_ts, hashdiff)
    WHEN MATCHED AND t.applied_ts <> s.applied_ts THEN
        UPDATE SET applied_ts = s.applied_ts, hashdiff = s.hashdiff;
END $$;

CREATE PROCEDURE load_rts_customer() LANGUAGE plpgsql SET search_path = vault AS $$
DECLARE
    since timestamp := begin_load('rts_customer_stream');
BEGIN
    INSERT INTO rts_customer
    SELECT customer_hk, applied_ts, record_source FROM rts_customer_stream
    EXCEPT
    SELECT customer_hk, applied_ts, record_source FROM rts_customer WHERE applied_ts >= since;
END $$;

-- The remaining satellites describe a set of records, of which a stream may hold only a part. So
-- they take from it the time to start at, and load staging from there on. The DELETE finds nothing
-- unless records are late or a set came in parts.

CREATE PROCEDURE load_msat_phone() LANGUAGE plpgsql SET search_path = vault AS $$
DECLARE
    since timestamp := begin_load('msat_phone_stream');
BEGIN
    DELETE FROM msat_phone WHERE applied_ts >= since;

    INSERT INTO msat_phone
    WITH phones AS (
        SELECT DISTINCT customer_hk, applied_ts, kind, number FROM stg_phone WHERE applied_ts >= since),
    sets AS (
        SELECT customer_hk, applied_ts,
               md5(string_agg(ROW(kind, number)::text, ''
                              ORDER BY kind COLLATE "C", number COLLATE "C"))::uuid AS hashdiff
        FROM phones GROUP BY customer_hk, applied_ts),
    stored AS (
        SELECT DISTINCT ON (customer_hk) customer_hk, hashdiff FROM msat_phone
        ORDER BY customer_hk, applied_ts DESC)
    SELECT customer_hk, applied_ts, s.hashdiff, kind, number
    FROM (SELECT *, lag(hashdiff) OVER (PARTITION BY customer_hk ORDER BY applied_ts) AS previous
          FROM sets) s
    JOIN phones USING (customer_hk, applied_ts)
    LEFT JOIN stored USING (customer_hk)
    WHERE s.hashdiff IS DISTINCT FROM coalesce(s.previous, stored.hashdiff);
END $$;

-- Only a complete snapshot shows who is missing, so this stream is on their announcements.
CREATE PROCEDURE load_sts_customer() LANGUAGE plpgsql SET search_path = vault AS $$
DECLARE
    since timestamp := begin_load('sts_customer_stream');
    taken_ts timestamp;
BEGIN
    DELETE FROM sts_customer WHERE applied_ts >= since;

    FOR taken_ts IN
        SELECT DISTINCT applied_ts FROM land_crm_snapshot WHERE applied_ts >= since ORDER BY 1
    LOOP
        INSERT INTO sts_customer
        SELECT customer_hk, taken_ts, CASE WHEN present.customer_hk IS NULL THEN 'D' ELSE 'I' END
        FROM (SELECT DISTINCT customer_hk FROM stg_crm WHERE applied_ts = taken_ts) present
        FULL JOIN (SELECT DISTINCT ON (customer_hk) customer_hk, status FROM sts_customer
                   ORDER BY customer_hk, applied_ts DESC) stored USING (customer_hk)
        WHERE (present.customer_hk IS NOT NULL) <> (coalesce(stored.status, 'D') = 'I');
    END LOOP;
END $$;

CREATE PROCEDURE load_esat_owner() LANGUAGE plpgsql SET search_path = vault AS $$
DECLARE
    since timestamp := begin_load('esat_owner_stream');
BEGIN
    DELETE FROM esat_owner WHERE applied_ts >= since;

    INSERT INTO esat_owner
    WITH owners AS (
        (SELECT DISTINCT ON (account_hk) account_hk, link_hk, applied_ts FROM esat_owner
         WHERE end_ts = 'infinity' ORDER BY account_hk, applied_ts DESC)
        UNION ALL
        SELECT account_hk, link_hk, applied_ts FROM stg_billing WHERE applied_ts >= since),
    changes AS (
        SELECT *, lag(applied_ts) OVER (PARTITION BY account_hk ORDER BY applied_ts) AS previous_ts
        FROM (SELECT *, lag(link_hk) OVER (PARTITION BY account_hk ORDER BY applied_ts) AS previous_hk
              FROM owners) o
        WHERE link_hk IS DISTINCT FROM previous_hk)
    SELECT link_hk, account_hk, applied_ts, applied_ts, 'infinity' FROM changes
    WHERE applied_ts >= since
    UNION ALL
    SELECT previous_hk, account_hk, applied_ts, previous_ts, applied_ts FROM changes
    WHERE previous_hk IS NOT NULL;
END $$;
