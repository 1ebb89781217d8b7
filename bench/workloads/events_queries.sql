-- Float sums are rounded, because their last digits depend on the order of addition.

-- nulls: aggregates of columns that are 40% to 94% NULL, under a key that can be NULL
SELECT country, count(*), count(user_id), sum(coalesce(amount, 0)), max(load_seconds),
       CAST(avg(load_seconds) AS numeric(12, 4))
FROM events
WHERE user_id IS NULL OR is_mobile
GROUP BY country;

-- hours: one quarter of a log that is nearly in time order
SELECT date_trunc('hour', occurred_at) AS hour, count(*), sum(amount),
       count(*) FILTER (WHERE load_seconds > 2.5)
FROM events
WHERE occurred_at >= timestamp '2024-04-01' AND occurred_at < timestamp '2024-07-01'
GROUP BY 1
ORDER BY 1;

-- top_urls: 150,000 skewed groups on a long string
SELECT url, count(*) AS hits, max(load_seconds)
FROM events
WHERE kind <> 'scroll'
GROUP BY url
ORDER BY hits DESC, url
LIMIT 20;

-- sessions: a million groups on a uuid
SELECT session_id, count(*) AS hits, min(occurred_at), max(occurred_at)
FROM events
GROUP BY session_id
HAVING count(*) >= 14;
