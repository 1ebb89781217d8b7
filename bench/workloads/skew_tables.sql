-- The visits that make much work lie in one block of 2,048 rows, which file stealing cannot divide.
-- $middle and $last are each the first row of a block.

CREATE TABLE visits AS
SELECT id,
       CASE WHEN id - $middle BETWEEN 0 AND 1999 THEN 0 ELSE 1 + id * 7 % $products END AS product,
       CASE WHEN id = $middle THEN 0 ELSE 1 + id % 50000 END AS club,
       id % 997 AS amount,
       CASE WHEN id - $middle BETWEEN 0 AND 999 THEN 'made a complaint'
            WHEN id - $middle BETWEEN 1000 AND 1999 THEN 'made a claim'
            WHEN id % 100 = 0 OR id - $last BETWEEN 0 AND 999 THEN 'kept for an audit'
            ELSE (ARRAY['bought', 'looked', 'searched'])[1 + id % 3] END AS note,
       CASE WHEN id - $last BETWEEN 0 AND 999 THEN $rounds ELSE 1 END AS effort
FROM generate_series(0, $visits - 1) AS id;

CREATE TABLE few_visits AS SELECT id FROM generate_series(1, 1000) AS id;

-- Product 0 has as many offers as all others together.
CREATE TABLE offers AS
SELECT greatest(n - $products, 0) AS product, n % 991 AS price FROM generate_series(1, 2 * $products) AS n;

CREATE TABLE members AS
SELECT greatest(id - $members, 0) AS club, id FROM generate_series(1, $members + 10) AS id;

CREATE TABLE coupons AS
SELECT 0 AS product, md5(CAST(n AS text)) AS code, CAST(n % 500 * 0.05 AS numeric(6, 2)) AS discount
FROM generate_series(1, $coupons) AS n;

CREATE TABLE mailings (visit integer, amount integer, note text, code text, price numeric(10, 2));

-- Here the skew is in a key: account 0 has nine clicks in ten. No two have the same time.
CREATE TABLE clicks AS
SELECT CASE WHEN abs(hashint8extended(n, 1) % 10) < 9 THEN 0
            ELSE 1 + CAST(abs(hashint8extended(n, 2) % $products) AS integer) END AS account,
       timestamp '2024-01-01' + n * 618033989 % 1000000007 * interval '1 millisecond' AS clicked_at,
       CAST(abs(hashint8extended(n, 3) % 1000) AS integer) AS amount
FROM generate_series(CAST(1 AS bigint), $visits) AS n;

-- Both have the default COST.
CREATE FUNCTION score(seed bigint, rounds integer) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$$$
BEGIN
    FOR round IN 1..rounds LOOP
        seed := (seed * 1103515245 + 12345) % 2147483648;
    END LOOP;
    RETURN seed;
END $$$$;

CREATE FUNCTION look_up(id integer) RETURNS integer LANGUAGE plpgsql PARALLEL SAFE AS $$$$
BEGIN
    PERFORM pg_sleep($sleep);
    RETURN id % 100;
END $$$$;
