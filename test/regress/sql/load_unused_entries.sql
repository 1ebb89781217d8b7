-- A dictionary that an expression makes has only the entries that rows have used so far.
SET flake.engine = force;
SET flake.skew_handling = auto;
SET max_parallel_workers_per_gather = 1;
CREATE TABLE unused_source USING flake AS SELECT i FROM generate_series(1, 3000) AS i;
CREATE TABLE unused_target (i int, flag char(1)) USING flake;

INSERT INTO unused_target SELECT i, 'I'::text FROM unused_source ORDER BY 1;
INSERT INTO unused_target
SELECT i, CASE WHEN i < 0 THEN 'x' WHEN i < 1000 THEN 'A' ELSE 'B' END::char(1)
FROM (SELECT i FROM unused_source ORDER BY 1) AS sorted;
SELECT flag, count(*), sum(i) FROM unused_target GROUP BY 1 ORDER BY 1;

DROP TABLE unused_source, unused_target;
