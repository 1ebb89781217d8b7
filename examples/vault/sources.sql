-- Made-up source systems. The same arguments always give the same records.

-- A repeatable number from 0 to n - 1.
CREATE FUNCTION pick(key bigint, salt bigint, n int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashint8extended(key, salt) & 2147483647) % n;

CREATE FUNCTION hour_of(day int, hour int) RETURNS timestamp LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN timestamp '2025-01-01' + ((day - 1) * 24 + hour) * interval '1 hour';

CREATE FUNCTION numbered(prefix text, key int) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN prefix || lpad(key::text, 9, '0');

-- The CRM sends a snapshot at 00:00, and half of it again at 12:00. Customers join during the first
-- ten days, and 2% are missing from any snapshot. 2% get a record that is two days late.
CREATE FUNCTION crm_records(day int, customers int) RETURNS SETOF land_crm
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT vault.hour_of(day, hour), vault.numbered('C', k),
           ('{Ana,Ben,Chloe,Dmitri,Eva,Farid,Grace,Hiro}'::text[])[1 + vault.pick(k, 1, 8)]
               || ' ' || initcap(translate(vault.pick(k, 2, 50000)::text, '0123456789', 'aeiolmnrst')),
           CASE WHEN vault.pick(k, 100 + version / 8, 10) > 0 THEN 'user' || k || '@mail.example' END,
           ('{US,US,US,DE,DE,GB,FR,JP,BR,IN}'::text[])[1 + vault.pick(k, 3, 10)],
           ('{retail,retail,retail,smb,corporate}'::text[])[1 + vault.pick(k, 200 + version / 4, 5)],
           1000.00 * (1 + vault.pick(k, 300 + version, 4)),
           date '1950-01-01' + vault.pick(k, 4, 20000)
    FROM (SELECT hour, k, (day * 24 + hour + 48) / ('{6,12,24,96,9999}'::int[])[1 + vault.pick(k, 5, 5)]
                          AS version
          FROM (VALUES (-42, 2), (0, 98), (12, 50)) AS sendings (hour, percent),
               generate_series(1, customers) AS k
          WHERE vault.pick(k, day * 1000 + hour, 100) < percent AND day * 24 + hour >= 24
            AND vault.pick(k, 6, 30) - 20 < day) AS sent
$$;

-- A fifth of the customers a day, each with one to three phones.
CREATE FUNCTION phone_records(day int, customers int) RETURNS SETOF land_phone
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT vault.hour_of(day, 3), vault.numbered('C', k), kind,
           vault.numbered('+0', vault.pick(k, 400 + 10 * n + day / (12 - 3 * n), 1000000000))
    FROM generate_series(1, customers) AS k,
         (VALUES (1, 'mobile'), (2, 'home'), (3, 'mobile')) AS phones (n, kind)
    WHERE vault.pick(k, 500 + day, 5) = 0 AND n <= 1 + vault.pick(k, 600 + day / 5, 3)
$$;

-- One account in five goes back and forth between two owners.
CREATE FUNCTION owner_of(account int, day int, customers int) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1 + pick(account, CASE WHEN pick(account, 7, 5) = 0 THEN 8 + day / 2 % 2 ELSE 8 END, customers);

-- Billing knows some customers before the CRM does, and spells their numbers in its own way.
CREATE FUNCTION billing_records(day int, customers int) RETURNS SETOF land_billing
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT vault.hour_of(day, 6), vault.numbered('A', a),
           vault.numbered(' c', vault.owner_of(a, day, customers))
    FROM generate_series(1, customers * 3 / 2) AS a WHERE vault.pick(a, 700 + day, 4) = 0
$$;

CREATE FUNCTION shop_records(day int, customers int) RETURNS SETOF land_shop
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT vault.hour_of(day, 6 * vault.pick(a, 800 + day, 4)), vault.numbered('A', a),
           vault.numbered('C', vault.owner_of(a, day, customers)), vault.pick(a, 10, 3) = 0
    FROM generate_series(1, customers * 3 / 2) AS a WHERE vault.pick(a, 900 + day, 10) = 0
$$;

-- Lands what the sources send on a day, or one of several parts, which cut through everything.
CREATE PROCEDURE land(day int, customers int, part int = 1, parts int = 1)
LANGUAGE plpgsql SET search_path = vault AS $$
DECLARE
    source text;
BEGIN
    FOREACH source IN ARRAY '{crm, phone, billing, shop}'::text[] LOOP
        EXECUTE format('INSERT INTO %I SELECT * FROM %I($1, $2) AS r
                        WHERE $4 = 1 OR abs(hashtext(r::text) %% $4) = $3 - 1',
                       'land_' || source, source || '_records') USING day, customers, part, parts;
    END LOOP;
    IF part = parts THEN
        INSERT INTO land_crm_snapshot VALUES (hour_of(day, 0));
    END IF;
END $$;
