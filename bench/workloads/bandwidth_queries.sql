-- Each reads all blocks of the columns that it names, and does little with their values.

-- ascending_key: integers in runs that ascend
SELECT sum(l_orderkey) FROM lineitem;

-- scattered_key: integers in no order
SELECT sum(l_partkey) FROM lineitem;

-- price: decimals
SELECT sum(l_extendedprice) FROM lineitem;

-- dates: a comparison of two columns
SELECT count(*) FROM lineitem WHERE l_commitdate < l_receiptdate;

-- mode: a filter on a dictionary's codes
SELECT count(*) FROM lineitem WHERE l_shipmode = 'RAIL';

-- revenue: a filter on three columns, and a product
SELECT sum(l_extendedprice * l_discount)
FROM lineitem
WHERE l_shipdate >= date '1995-01-01' AND l_discount > 0.04 AND l_quantity < 30;

-- comment: a search in long strings
SELECT count(*) FROM lineitem WHERE l_comment LIKE '%dolphins%';
