-- Group counts are for scale factor 1. An ORDER BY must leave no ties.

-- like: a search in long, nearly unique strings
SELECT l_shipmode, count(*), sum(l_extendedprice)
FROM lineitem
WHERE l_comment LIKE '%final%deposits%'
GROUP BY l_shipmode;

-- string_functions: functions of nearly unique strings, as key and as argument
SELECT upper(substr(o_comment, 1, 2)) AS prefix, count(*), max(length(o_comment))
FROM orders
WHERE strpos(o_comment, 'the') > 0
GROUP BY 1;

-- in_lists: lists of strings and of integers that prune nothing
SELECT count(*), sum(l_quantity), min(l_shipdate)
FROM lineitem
WHERE l_shipmode IN ('AIR', 'REG AIR', 'MAIL')
  AND l_suppkey IN (7, 23, 58, 91, 144, 377, 610, 987, 1597, 2584, 4181, 6765);

-- months: date_trunc of a date
SELECT date_trunc('month', l_shipdate) AS month, sum(l_extendedprice * (1 - l_discount))
FROM lineitem
GROUP BY 1
ORDER BY 1;

-- weekdays: extract, and date arithmetic
SELECT extract(year FROM l_shipdate) AS year, extract(dow FROM l_shipdate) AS weekday,
       avg(l_receiptdate - l_shipdate), count(*)
FROM lineitem
WHERE l_receiptdate > l_commitdate
GROUP BY 1, 2
ORDER BY 1, 2;

-- case_filter: a pivot over few groups
SELECT l_shipinstruct,
       sum(CASE WHEN l_returnflag = 'R' THEN l_extendedprice ELSE 0 END),
       sum(CASE WHEN l_quantity < 10 THEN 1 WHEN l_quantity < 40 THEN 2 ELSE 3 END),
       count(*) FILTER (WHERE l_receiptdate > l_commitdate),
       avg(l_discount) FILTER (WHERE l_shipmode = 'TRUCK')
FROM lineitem
GROUP BY l_shipinstruct;

-- suppliers: 10,000 groups, all returned
SELECT l_suppkey, count(*), sum(l_extendedprice * (1 - l_discount)), max(l_shipdate)
FROM lineitem
GROUP BY l_suppkey;

-- top_parts: 200,000 groups and a top-N
SELECT l_partkey, sum(l_quantity) AS quantity, avg(l_extendedprice)
FROM lineitem
GROUP BY l_partkey
ORDER BY quantity DESC, l_partkey
LIMIT 20;

-- large_orders: 1.5 million groups in key order, and HAVING
SELECT l_orderkey, sum(l_quantity)
FROM lineitem
GROUP BY l_orderkey
HAVING sum(l_quantity) > 300;

-- customer_days: 1.5 million scattered groups on two keys, and a top-N
SELECT o_custkey, o_orderdate, sum(o_totalprice) AS total, count(*)
FROM orders
GROUP BY o_custkey, o_orderdate
ORDER BY total DESC, o_custkey, o_orderdate
LIMIT 10;

-- clerks: 5,000 groups on two string keys
SELECT o_clerk, o_orderpriority, count(*), sum(o_totalprice) AS total
FROM orders
GROUP BY o_clerk, o_orderpriority
ORDER BY total DESC, o_clerk, o_orderpriority
LIMIT 100;

-- find_rows: a filter that returns one whole row in 5,000, from every partition
SELECT *
FROM lineitem
WHERE l_quantity = 50 AND l_discount = 0.10 AND l_tax = 0.08;
