-- An ORDER BY must leave no ties. DuckDB's ~ matches whole strings, so its patterns are anchored.

-- urls: a million groups on a long string
SELECT url, count(*) AS hits
FROM hits
GROUP BY url
ORDER BY hits DESC, url
LIMIT 10;

-- visitor_phrases: groups on a number and a string that is mostly empty
SELECT visitor_id, search_phrase, count(*) AS hits
FROM hits
GROUP BY visitor_id, search_phrase
ORDER BY hits DESC, visitor_id, search_phrase
LIMIT 10;

-- address_titles: nearly a group for each row, on two strings
SELECT client_address, title, count(*) AS hits, sum(bytes_sent), avg(duration_ms)
FROM hits
GROUP BY client_address, title
ORDER BY hits DESC, client_address, title
LIMIT 10;

-- visitors: a distinct count of numbers
SELECT count(DISTINCT visitor_id)
FROM hits;

-- distinct_strings: two distinct counts of strings
SELECT count(DISTINCT url), count(DISTINCT search_phrase)
FROM hits;

-- region_visitors: a distinct count beside other aggregates, in skewed groups
SELECT region, count(DISTINCT visitor_id) AS visitors, count(*), sum(bytes_sent)
FROM hits
GROUP BY region
ORDER BY visitors DESC, region
LIMIT 10;

-- phrase_visitors: a distinct count in many small groups
SELECT search_phrase, count(DISTINCT visitor_id) AS visitors
FROM hits
WHERE search_phrase <> ''
GROUP BY search_phrase
ORDER BY visitors DESC, search_phrase
LIMIT 10;

-- checkouts: LIKE
SELECT count(*)
FROM hits
WHERE url LIKE '%/checkout?%';

-- title_search: ILIKE and NOT LIKE, then the least of strings
SELECT user_agent, min(url), min(title), count(*) AS hits
FROM hits
WHERE title ILIKE '%wireless%kettle%' AND url NOT LIKE '%utm%'
GROUP BY user_agent
ORDER BY hits DESC, user_agent
LIMIT 10;

-- referrer_sites: a regular expression that makes the key
SELECT regexp_replace(referrer, '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS site,
       count(*) AS hits, avg(length(referrer))
FROM hits
WHERE referrer IS NOT NULL
GROUP BY 1
ORDER BY hits DESC, site
LIMIT 25;

-- campaigns: regular expressions as filters, on many strings and on few
SELECT status, count(*)
FROM hits
WHERE url ~ '^.*[?&]utm_source=(amber|ink|yarn)&page=[0-9]$'
   OR user_agent ~ '^.*Android.*Firefox/12[0-9]\..*$'
GROUP BY status
ORDER BY status;

-- slowest: the top whole rows by a number
SELECT *
FROM hits
ORDER BY duration_ms DESC, hit_id
LIMIT 100;

-- latest_errors: the top whole rows by time, of those that pass a filter
SELECT *
FROM hits
WHERE status >= 500 AND url LIKE '%garden%'
ORDER BY hit_time DESC, hit_id
LIMIT 20;

-- first_phrases: the top whole rows by a string
SELECT *
FROM hits
WHERE search_phrase <> ''
ORDER BY search_phrase, hit_id
LIMIT 10;

-- visits: a window over partitions of which a few are huge
SELECT is_robot, count(*)
FROM (SELECT is_robot, hit_time,
             lag(hit_time) OVER (PARTITION BY visitor_id ORDER BY hit_time) AS previous
      FROM hits) AS gaps
WHERE previous IS NULL OR hit_time > previous + interval '30 minutes'
GROUP BY is_robot
ORDER BY is_robot;
