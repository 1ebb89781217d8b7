-- What "make demo" shows: the same rows and queries on heap and on flake.
CREATE EXTENSION flake;

\echo
\echo Generating :rows sales ...
CREATE TABLE sales_heap (
    id bigint,
    sold_at timestamp,
    customer integer,
    country text,
    product text,
    quantity integer,
    price numeric(10, 2),
    discount numeric(3, 2)
) USING heap;

SET seed = 0.5;
INSERT INTO sales_heap
SELECT id,
       timestamp '2023-01-01' + (id * 63072000 / :rows) * interval '1 second',
       1 + (random() ^ 2 * 100000)::integer,
       ('{US,DE,GB,FR,JP,BR,IN,CA}'::text[])[1 + floor(random() ^ 2 * 8)],
       ('{red,green,blue,black,white}'::text[])[1 + floor(random() * 5)] || ' ' ||
           ('{chair,table,lamp,shelf,sofa,rug}'::text[])[1 + floor(random() * 6)],
       1 + (random() * 9)::integer,
       (500 + random() * 49500)::integer * 0.01,
       CASE WHEN random() < 0.2 THEN (1 + random() * 29)::integer * 0.01 END
FROM generate_series(1, :rows::bigint) AS id;
VACUUM ANALYZE sales_heap;

\echo 'CREATE TABLE sales USING flake AS SELECT * FROM sales_heap;'
CREATE TABLE sales USING flake AS SELECT * FROM sales_heap;

\echo
SELECT pg_size_pretty(heap) AS "heap size", pg_size_pretty(flake) AS "flake size",
       round(heap::numeric / nullif(flake, 0), 1) || 'x' AS "smaller by"
FROM pg_total_relation_size('sales_heap') AS heap, pg_total_relation_size('sales') AS flake;

-- The better time of two runs, and the answer. EXECUTE ... INTO may use parallel workers.
CREATE FUNCTION pg_temp.measure(query text, OUT ms numeric, OUT answer text) AS $$
DECLARE
    started timestamptz;
BEGIN
    FOR run IN 1..2 LOOP
        started := clock_timestamp();
        EXECUTE format('SELECT array_agg(q)::text FROM (%s) AS q', query) INTO answer;
        ms := least(ms, extract(epoch FROM clock_timestamp() - started) * 1000);
    END LOOP;
END
$$ LANGUAGE plpgsql;

CREATE FUNCTION pg_temp.compare(query text, OUT heap_ms numeric, OUT flake_ms numeric) AS $$
DECLARE
    heap record := pg_temp.measure(replace(query, 'FROM sales', 'FROM sales_heap'));
    flake record := pg_temp.measure(query);
BEGIN
    IF heap.answer IS DISTINCT FROM flake.answer THEN
        RAISE 'heap and flake disagree on: %', query
            USING DETAIL = format('Heap gives %s, flake gives %s.', heap.answer, flake.answer);
    END IF;
    heap_ms := heap.ms;
    flake_ms := flake.ms;
END
$$ LANGUAGE plpgsql;

\echo Running each query on both tables ...
\echo
\pset footer off
SELECT query || E'\n' AS query, round(heap_ms, 1) AS "heap ms", round(flake_ms, 1) AS "flake ms",
       round(heap_ms / flake_ms, 1) || 'x' AS "faster by"
FROM (VALUES
($$SELECT country, count(*), avg(discount),
  sum(quantity * price) FROM sales
GROUP BY country ORDER BY country$$),
($$SELECT date_trunc('month', sold_at), sum(price)
FROM sales GROUP BY 1 ORDER BY 1$$),
($$SELECT customer, sum(quantity * price) FROM sales
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10$$),
($$SELECT count(*), max(price) FROM sales
WHERE product LIKE '%lamp' AND discount > 0.2$$),
($$SELECT sum(price) FROM sales
WHERE sold_at BETWEEN '2024-03-01' AND '2024-03-08'$$)
) AS queries (query), pg_temp.compare(query);
\echo Heap and flake gave the same answers.
\echo

\echo A flake table takes indexes and changes as any other does.
\echo
\set ECHO queries
ALTER TABLE sales ADD PRIMARY KEY (id);
UPDATE sales SET discount = 0.5 WHERE id = 1 RETURNING id, product, price, discount;
EXPLAIN (COSTS OFF) SELECT * FROM sales WHERE id = 1;
DELETE FROM sales WHERE country = 'US';
SELECT rows, partitions, pg_size_pretty(active_bytes) AS size FROM flake.tables;
\set ECHO none

\echo Compaction drops the deleted rows. Autovacuum would start it soon.
\echo
\set ECHO queries
SELECT flake.compact('sales');
SELECT rows, partitions, pg_size_pretty(active_bytes) AS size FROM flake.tables;
\set ECHO none

UPDATE sales_heap SET discount = 0.5 WHERE id = 1;
DELETE FROM sales_heap WHERE country = 'US';
SELECT * FROM pg_temp.compare('SELECT count(*), sum(id * discount) FROM sales') \gset
\echo After the same changes, heap and flake still agree.
\echo
