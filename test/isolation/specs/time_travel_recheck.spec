# A heap row that changed meanwhile is joined again to the same row of the past, although that row's
# ctid now belongs to another.

setup
{
	CREATE TABLE parted (k int, v int) PARTITION BY RANGE (k);
	CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (10) USING flake;
	CREATE TABLE h (k int, v int) USING heap;
	INSERT INTO parted VALUES (1, 10), (2, 20);
	INSERT INTO h VALUES (2, 0);
}
setup { CREATE TABLE marks USING heap AS SELECT clock_timestamp() AS early; }
setup { TRUNCATE parted; INSERT INTO parted VALUES (2, 700), (2, 800); }
teardown { DROP TABLE parted, h, marks; }

session other
step change { BEGIN; UPDATE h SET v = v + 1; }
step commit { COMMIT; }

session joiner
step engine_off { SET flake.engine = off; }
step engine_on { SET flake.engine = force; }
step plain
{
	UPDATE h SET v = h.v + old.v FROM flake.at(NULL::part, (TABLE marks)) old
	WHERE old.k = h.k RETURNING h.v;
}
step partitioned
{
	SELECT h.v, old.v FROM h JOIN flake.at(NULL::parted, (TABLE marks)) old USING (k)
	FOR UPDATE OF h;
}

permutation engine_off change plain commit change partitioned commit
permutation engine_on change plain commit change partitioned commit
